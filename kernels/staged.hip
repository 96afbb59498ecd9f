// The workgroup quantizes its rows of A together, once, into LDS, while its first loads of B are
// in flight. After one barrier, each wave multiplies its own columns and its own part of K.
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

// `Lanes` adjacent lanes share a block of A: more of them coalesce the loads and spread a small A
// over the workgroup, fewer take fewer instructions. Each thread has up to `Rounds` of its parts of
// A in flight, and each wave up to `Depth` steps of B.
template <class T, int Lanes, int Rounds, int Depth, bool Stagger>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(Problem problem) {
  using Op = typename T::Op;
  using B = Weights<Op, T::kAcross, T::kSteps>;
  // Each thread keeps to one row of A, and takes one part of it in each round.
  constexpr u32 kRowThreads = T::kThreads / T::kRows, kRoundBlocks = kRowThreads / Lanes;
  constexpr u32 kRounds = ceil_div(T::K / kBlock, kRoundBlocks), kBlocks = kRounds * kRoundBlocks;
  constexpr u32 kFetches = T::kSteps / B::kSteps, kFetchBlocks = B::kSteps * Op::kBlocks;
  static_assert(T::kSplitK == 1 && T::kThreads % (T::kRows * Lanes) == 0);

  // Each pitch spreads the lanes that LDS serves together over all 64 banks.
  __shared__ Words4 values[T::kRows][round_up(kBlocks, 16) + (Op::kSize == 16 ? 2 : 1)];
  __shared__ uint8_t scales[T::kRows][round_up(kBlocks, 8) + 4];
  static_assert(T::kDividesK, "K must be a multiple of one MFMA's depth for each wave and split");
  const auto place = T::place(problem);

  const Rotation<kRounds, Stagger ? T::kSharersOfA : 1> round_at(place.tile / T::kBand);
  const Rotation<kFetches, Stagger ? T::kBand : 1> fetch_at(place.tile);
  const u32 row = thread_id() / kRowThreads, part = thread_id() % kRowThreads;
  const u32 a_start = 2 * ((place.row + row) * T::K + part * (kBlock / Lanes));
  const typename B::Start b_start(T::K, place.column, place.step);
  await_arguments(problem, a_start, b_start);
  const Buffer a(problem.a, 2 * rows_of<typename T::Dims>(problem) * T::K);
  const B b(problem, T::N, T::K, b_start);

  auto parts = prefetch<kRounds, Rounds>([&](u32 round) {
    const u32 block = round_at(round) * kRoundBlocks;
    const bool is_past_k = kBlocks * kBlock > T::K && block + part / Lanes >= T::K / kBlock;
    return RawBlock<Lanes>::load(a, is_past_k ? kNowhere : a_start, 2 * kBlock * block);
  });
  auto weights = prefetch<kFetches, ceil_div(Depth, B::kSteps)>(
      [&](u32 fetch) { return b.fetch(fetch_at(fetch) * B::kSteps); });

  // A is needed first, but other workgroups are counting on this one's share of B.
  constexpr int kLead = Stagger && T::kBand > 1 ? smaller(fetch_at.kOwnShare, weights.kDepth) : 0;
  weights.template start<0, kLead>();
  parts.start();

  using Part = typename Quantized<Lanes>::Values;
  Part* const own_values = reinterpret_cast<Part*>(values[row]) + part;
  uint8_t* const own_scales = scales[row] + part / Lanes;
  // Lanes past the tile's rows repeat one, and their results go nowhere.
  const u32 lane_row = Op::lane_row() % T::kRows,
            lane_block = place.step * Op::kBlocks + Op::lane_block();
  auto lane_values = (InLds<Words4>*)values[lane_row] + lane_block;
  auto lane_scales = (InLds<uint8_t>*)scales[lane_row] + lane_block;
  Output<T> output(problem, place);

  parts.for_each([&](auto round, const RawBlock<Lanes>& raw) {
    // The rest of B takes over as the loads of A run out. Issued all at once, it would fill the
    // queue, and the wave would stall there when it could be quantizing.
    constexpr int kTurn = round + parts.kDepth - int(kRounds), kRest = weights.kDepth - kLead;
    if constexpr (kTurn >= 0) {
      weights.template start<kLead + ceil_div(kRest * kTurn, parts.kDepth),
                             kLead + ceil_div(kRest * (kTurn + 1), parts.kDepth)>();
    }
    if constexpr (round == 0) {  // the wait for A is idle time
      compute_now(lane_values);
      compute_now(lane_scales);
      output.prepare();
    }
    const auto block = quantize(raw);
    own_values[round_at(round) * kRowThreads] = block.values;
    own_scales[round_at(round) * kRoundBlocks] = block.scale;
  });
  lds_barrier();

  struct Operands {
    Quantized<> blocks[B::kSteps][T::kDown];
  };
  auto operands = prefetch<kFetches, 2>([&](u32 fetch) {
    const u32 first = fetch_at(fetch) * kFetchBlocks;
    Operands read;
    unroll<B::kSteps * T::kDown>([&](auto i) {
      constexpr u32 kDown = i % T::kDown * Op::kSize, kAlong = i / T::kDown * Op::kBlocks;
      read.blocks[i / T::kDown][i % T::kDown] = {
          (lane_values + first)[kDown * (sizeof values[0] / 16) + kAlong],
          (lane_scales + first)[kDown * sizeof scales[0] + kAlong]};
    });
    return read;
  });
  operands.start();

  typename T::Sums sums = {};
  weights.for_each([&](auto fetch, const typename B::Fetched& fetched) {
    const Operands& read = operands.template item<fetch>();
    unroll<B::kSteps * T::kDown>([&](auto i) {
      const auto& block = read.blocks[i / T::kDown][i % T::kDown];
      fetched.accumulate(sums[i % T::kDown], i / T::kDown, block.values, block.scale);
    });
    operands.template release<fetch>();
  });
  finish<T>(sums, place, problem, output);
}

template <class T, int Lanes, int Rounds, int Depth, bool Stagger = false>
void launch(const Problem& problem) {
  launch_tiled<T, false, true>(gemm<T, Lanes, Rounds, Depth, Stagger>, problem);
}

}  // namespace mxfp4::staged
