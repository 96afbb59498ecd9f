// The workgroup quantizes its rows of A together, once, into LDS, while its first loads of B are
// in flight. After one barrier, each wave multiplies its own columns and its own part of K.
//
//             prologue                   barrier   K loop                 epilogue
//   A   load --> quantize --> LDS           |      LDS --------.
//   B   load ..........................>    |      registers -> MFMA --> add up, store
#include "blocks/prefetch.hpp"
#include "blocks/quantize.hpp"
#include "blocks/split_k.hpp"
#include "blocks/tiling.hpp"
#include "blocks/weights.hpp"

namespace mxfp4::staged {

// Workgroups that read the same data in the same order all wait for the same misses, and a CU has
// only 32 KiB of them in flight. If each of the `Sharers` starts somewhere else, they fetch
// different parts at once, and find the rest in their XCD's L2.
template <u32 Count, u32 Sharers>
class Rotation {
 public:
  static constexpr u32 kStarts = smaller(Count, Sharers), kOwnShare = ceil_div(Count, kStarts);

  MXFP4_BLOCK explicit Rotation(u32 sharer) : first_(sharer % kStarts * Count / kStarts) {
    if (kStarts > 1) asm("" : "+s"(first_));  // or the compiler expands it into every address
  }

  MXFP4_BLOCK u32 operator()(u32 i) const {
    if (kStarts == 1 || i == 0 || (Count & (Count - 1)) == 0) return first_ ^ i;
    return __builtin_elementwise_min(first_ + i, first_ + i - Count);
  }

 private:
  u32 first_;
};

// The tile's rows of A, quantized. Each thread keeps to one row, and brings in one part of it in
// each round. `Lanes` adjacent lanes share a block: more of them coalesce the loads and spread a
// small A over the workgroup, fewer take fewer instructions.
template <class T, int Lanes>
struct TileOfA {
  static_assert(T::kThreads % (T::kBlockM * Lanes) == 0, "each row needs whole blocks' lanes");
  static constexpr u32 kRowThreads = T::kThreads / T::kBlockM, kRoundBlocks = kRowThreads / Lanes;
  static constexpr u32 kRounds = ceil_div(T::K / kBlock, kRoundBlocks);
  static constexpr u32 kRowBlocks = kRounds * kRoundBlocks;
  // Each pitch spreads the lanes that LDS serves together over all 64 banks.
  static constexpr u32 kValuePitch = round_up(kRowBlocks, 16) + (T::Op::kSize == 16 ? 2 : 1);
  static constexpr u32 kScalePitch = round_up(kRowBlocks, 8) + 4;

  Words4 values[T::kBlockM][kValuePitch];
  uint8_t scales[T::kBlockM][kScalePitch];

  static MXFP4_BLOCK u32 own_row() { return thread_id() / kRowThreads; }
  static MXFP4_BLOCK u32 own_part() { return thread_id() % kRowThreads; }

  static MXFP4_BLOCK u32 start(u32 first_row) {
    return 2 * ((first_row + own_row()) * T::K + own_part() * (kBlock / Lanes));
  }

  static MXFP4_BLOCK RawBlock<Lanes> load(const Buffer& a, u32 start, u32 round) {
    const u32 block = round * kRoundBlocks;
    const bool is_past_k =
        kRowBlocks * kBlock > T::K && block + own_part() / Lanes >= T::K / kBlock;
    return RawBlock<Lanes>::load(a, is_past_k ? kNowhere : start, 2 * kBlock * block);
  }

  struct Writer {
    using Part = typename Quantized<Lanes>::Values;
    Part* const values;
    uint8_t* const scales;

    MXFP4_BLOCK explicit Writer(TileOfA& tile)
        : values(reinterpret_cast<Part*>(tile.values[own_row()]) + own_part()),
          scales(tile.scales[own_row()] + own_part() / Lanes) {}

    MXFP4_BLOCK void operator()(u32 round, const Quantized<Lanes>& block) const {
      values[round * kRowThreads] = block.values;
      scales[round * kRoundBlocks] = block.scale;
    }
  };

  // Reads a lane's MFMA operands. Lanes past the tile's rows repeat one, and their results go
  // nowhere.
  struct Reader {
    InLds<Words4>* values;
    InLds<uint8_t>* scales;

    MXFP4_BLOCK Reader(TileOfA& tile, u32 first_step) {
      const u32 row = T::Op::lane_row() % T::kBlockM;
      const u32 block = first_step * T::Op::kBlocks + T::Op::lane_block();
      values = (InLds<Words4>*)tile.values[row] + block;
      scales = (InLds<uint8_t>*)tile.scales[row] + block;
    }

    MXFP4_BLOCK Quantized<> operator()(u32 first_step, u32 step, u32 mfma) const {
      const u32 first = first_step * T::Op::kBlocks;
      const u32 row = mfma * T::Op::kSize, block = step * T::Op::kBlocks;
      return {(values + first)[row * kValuePitch + block],
              (scales + first)[row * kScalePitch + block]};
    }
  };
};

// Each thread has up to `Rounds` of its parts of A in flight, and each wave up to `Stages` steps of
// B.
template <class T, int Lanes, int Rounds, int Stages, bool Stagger>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(Problem problem) {
  static_assert(T::kDividesK, "K must be a multiple of one MFMA's depth for each wave");
  static_assert(T::kSplitK == 1, "a workgroup takes all of K");
  using A = TileOfA<T, Lanes>;
  using B = Weights<typename T::Op, T::kMfmasN, T::kSteps>;
  constexpr u32 kFetches = T::kSteps / B::kSteps;
  __shared__ A tile;

  // Addresses, worked out while the kernel's arguments arrive.
  const auto coord = T::coord(problem);
  const Rotation<A::kRounds, Stagger ? T::kSharersOfA : 1> round_at(coord.tile / T::kGroupM);
  const Rotation<kFetches, Stagger ? T::kGroupM : 1> fetch_at(coord.tile);
  const u32 a_start = A::start(coord.row);
  const typename B::Start b_start(T::K, coord.column, coord.step);
  await_arguments(problem, a_start, b_start);
  const Buffer a(problem.a, 2 * rows_of<typename T::Dims>(problem) * T::K);
  const B b(problem, T::N, T::K, b_start);

  // Prologue: issue the loads. A is needed first, but other workgroups are counting on this one's
  // share of B.
  auto a_loads =
      prefetch<A::kRounds, Rounds>([&](u32 i) { return A::load(a, a_start, round_at(i)); });
  auto b_loads = prefetch<kFetches, ceil_div(Stages, B::kSteps)>(
      [&](u32 i) { return b.fetch(fetch_at(i) * B::kSteps); });
  constexpr int kLead =
      Stagger && T::kGroupM > 1 ? smaller(fetch_at.kOwnShare, b_loads.kStages) : 0;
  b_loads.template start<0, kLead>();
  a_loads.start();

  // Quantize A into LDS.
  const typename A::Writer write_a(tile);
  typename A::Reader read_a(tile, coord.step);
  Output<T> output(problem, coord);
  a_loads.for_each([&](auto round, const RawBlock<Lanes>& raw) {
    // The rest of B takes over as the loads of A run out. Issued all at once, it would fill the
    // queue, and the wave would stall there when it could be quantizing.
    constexpr int kTurn = round + a_loads.kStages - int(A::kRounds),
                  kRest = b_loads.kStages - kLead;
    if constexpr (kTurn >= 0) {
      b_loads.template start<kLead + ceil_div(kRest * kTurn, a_loads.kStages),
                             kLead + ceil_div(kRest * (kTurn + 1), a_loads.kStages)>();
    }
    if constexpr (round == 0) {  // the wait for A is idle time
      compute_now(read_a.values);
      compute_now(read_a.scales);
      output.prepare();
    }
    const auto block = quantize(raw);
    write_a(round_at(round), block);
  });
  lds_barrier();

  // The K loop, unrolled, with the reads of A two fetches ahead.
  struct Operands {
    Quantized<> blocks[B::kSteps][T::kMfmasM];
  };
  auto a_reads = prefetch<kFetches, 2>([&](u32 fetch) {
    Operands read;
    unroll<B::kSteps * T::kMfmasM>([&](auto i) {
      constexpr u32 kStep = i / T::kMfmasM, kMfma = i % T::kMfmasM;
      read.blocks[kStep][kMfma] = read_a(fetch_at(fetch) * B::kSteps, kStep, kMfma);
    });
    return read;
  });
  a_reads.start();
  typename T::Sums acc = {};
  b_loads.for_each([&](auto fetch, const typename B::Fetched& weights) {
    unroll<B::kSteps * T::kMfmasM>([&](auto i) {
      constexpr u32 kStep = i / T::kMfmasM, kMfma = i % T::kMfmasM;
      const auto& block = a_reads.template item<fetch>().blocks[kStep][kMfma];
      weights.accumulate(acc[kMfma], kStep, block.values, block.scale);
    });
    a_reads.template release<fetch>();
  });

  // Epilogue: add up the waves' parts of K, and store.
  finish<T>(sum_waves<T>(acc, coord), coord, problem, output);
}

template <class T, int Lanes, int Rounds, int Stages, bool Stagger = false, class Call>
void launch(const Call& problem) {
  launch_tiled<T>(gemm<T, Lanes, Rounds, Stages, Stagger>, problem);
}

}  // namespace mxfp4::staged
