// The GEMM for real models' layers, from one row to a prefill. Its K loop is rolled, and goes in
// chunks. In each turn a workgroup works on three chunks at once:
//
//   chunk c + Depth   global memory --load--> registers                A and B
//   chunk c + 1       registers --quantize, if Fused--> LDS buffer     A
//   chunk c           LDS buffer x registers --MFMA--> accumulators    A x B
//
// With Fused, A arrives as bf16. Without it, a kernel of its own has quantized A once, which pays
// when many workgroups read the same rows. Where two waves share a SIMD, one multiplies while the
// other waits for its loads and LDS.
#include "blocks/prefetch.hpp"
#include "blocks/split_k.hpp"
#include "blocks/tiling.hpp"
#include "quantize_a.hip"

namespace mxfp4::pipelined {

using Op = Mfma<16>;
// A group is 256 values of K: eight blocks, whose scales for 32 rows fill one dword of each lane.
// A chunk has one group for each of the waves along K.
constexpr u32 kGroupBlocks = 8, kGroupSteps = kGroupBlocks / Op::kBlocks;

// One group of quantized A.
template <class T>
struct SharedA {
  Words4 values[T::kRows * kGroupBlocks];
  u32 scales[ceil_div(T::kRows, 32)][kLanes];

  // The XOR spreads 16 rows' reads of one block over all the banks.
  static MXFP4_BLOCK u32 index(u32 row, u32 block) {
    return row * kGroupBlocks + (block ^ row / 2 % kGroupBlocks);
  }
};

// Which groups a wave takes. Past its last, every load goes nowhere and gives zeros.
template <class T>
struct Walk {
  static constexpr u32 kBlocks = T::K / kBlock, kGroups = ceil_div(kBlocks, kGroupBlocks);
  static constexpr u32 kChunks = ceil_div(kGroups, T::kWavesK* T::kSplitK);
  u32 first;

  MXFP4_BLOCK explicit Walk(const typename T::Place& place)
      : first(place.split * kChunks * T::kWavesK + place.wave_k) {}

  MXFP4_BLOCK u32 group(u32 chunk) const { return first + chunk * T::kWavesK; }

  // What to add to the offset of a load of `block` within the chunk's group.
  MXFP4_BLOCK u32 offset(u32 chunk, u32 group_bytes, u32 block = 0) const {
    const u32 start =
        chunk < kChunks && group(chunk) < kGroups ? group(chunk) * group_bytes : kNowhere;
    return kBlocks % kGroupBlocks == 0 || has(chunk, block) ? start : kNowhere;
  }

  MXFP4_BLOCK bool has(u32 chunk, u32 block) const {
    return group(chunk) * kGroupBlocks + block < kBlocks;
  }
};

// Brings bf16 A into LDS, quantizing it on the way.
template <class T>
class FusedA {
  static constexpr u32 kThreads = T::kWavesN * kLanes;  // that share a group
  static constexpr u32 kBlockLanes = T::kRows * kGroupBlocks * 2 >= kThreads ? 2 : 4;
  static constexpr u32 kRowThreads = kGroupBlocks * kBlockLanes, kPassRows = kThreads / kRowThreads;
  static_assert(T::kRows % kPassRows == 0, "each thread must get a whole part of A: more rows");

 public:
  struct Loaded {
    RawBlock<kBlockLanes> parts[T::kRows / kPassRows];
  };

  MXFP4_BLOCK FusedA(const void* a, u32 m, const typename T::Place& place)
      : a_(a, 2 * m * T::K),
        row_(thread_id() % kThreads / kRowThreads),
        part_(thread_id() % kRowThreads),
        start_(2 * ((place.row + row_) * T::K + part_ * (kBlock / kBlockLanes))) {}

  MXFP4_BLOCK Loaded load(const Walk<T>& walk, u32 chunk) const {
    Loaded loaded;
    const u32 offset = start_ + walk.offset(chunk, 2 * kBlock * kGroupBlocks, part_ / kBlockLanes);
    unroll<T::kRows / kPassRows>([&](auto i) {
      loaded.parts[i] = RawBlock<kBlockLanes>::load(a_, offset + i * kPassRows * 2 * T::K);
    });
    return loaded;
  }

  MXFP4_BLOCK void share(const Loaded& loaded, SharedA<T>& to) const {
    using Part = typename Quantized<kBlockLanes>::Values;
    unroll<T::kRows / kPassRows>([&](auto i) {
      const u32 row = row_ + i * kPassRows, block = part_ / kBlockLanes;
      const auto quantized = quantize(loaded.parts[i]);
      reinterpret_cast<Part*>(to.values + to.index(row, block))[part_ % kBlockLanes] =
          quantized.values;
      reinterpret_cast<uint8_t*>(to.scales)[scale_offset(row, block, 256)] = quantized.scale;
    });
  }

 private:
  const Buffer a_;
  const u32 row_, part_, start_;
};

// Brings A into LDS from the workspace, where quantize_a has left it.
template <class T>
class QuantizedA {
  static constexpr u32 kThreads = T::kWavesN * kLanes, kPassRows = kThreads / kGroupBlocks;
  static constexpr u32 kRowGroups = T::kRows / 32, kScalePasses = ceil_div(kRowGroups, T::kWavesN);
  static_assert(T::kRows % 32 == 0 && T::kRows % kPassRows == 0 && kRowGroups % kScalePasses == 0,
                "the rows must be a multiple of 32, and of 8 for each wave along N");

 public:
  struct Loaded {
    Words4 values[T::kRows / kPassRows];
    u32 scales[kScalePasses];
  };

  MXFP4_BLOCK QuantizedA(const void* a, u32 m, const typename T::Place& place)
      : values_(a, m * (T::K / 2)),
        scales_(static_cast<const uint8_t*>(a) + quantize_a::scales_start(m, T::K),
                quantize_a::scale_bytes(m, T::K)),
        row_(thread_id() % kThreads / kGroupBlocks),
        block_(thread_id() % kGroupBlocks),
        row_group_(place.wave_n * kScalePasses),
        top_(place.row) {}

  MXFP4_BLOCK Loaded load(const Walk<T>& walk, u32 chunk) const {
    Loaded loaded;
    const u32 values = (top_ + row_) * (T::K / 2) + 16 * block_ + walk.offset(chunk, 128, block_);
    unroll<T::kRows / kPassRows>([&](auto i) {
      loaded.values[i] = values_.load<Words4>(values + i * kPassRows * (T::K / 2));
    });
    const u32 scales = (top_ + 32 * row_group_) * scale_columns(T::K) + 4 * lane_id() +
                       (has_scales() ? walk.offset(chunk, 256) : kNowhere);
    unroll<kScalePasses>([&](auto i) {
      loaded.scales[i] = scales_.load<u32>(scales + i * 32 * scale_columns(T::K));
    });
    return loaded;
  }

  MXFP4_BLOCK void share(const Loaded& loaded, SharedA<T>& to) const {
    unroll<T::kRows / kPassRows>(
        [&](auto i) { to.values[to.index(row_ + i * kPassRows, block_)] = loaded.values[i]; });
    if (has_scales())
      unroll<kScalePasses>(
          [&](auto i) { to.scales[row_group_ + i][lane_id()] = loaded.scales[i]; });
  }

 private:
  MXFP4_BLOCK bool has_scales() const {
    return kRowGroups == kScalePasses * T::kWavesN || row_group_ < kRowGroups;
  }

  const Buffer values_, scales_;
  const u32 row_, block_, row_group_, top_;
};

// A wave's columns of B, which go straight into the MFMAs' registers.
template <class T, Scope Cache>
class DirectB {
  static_assert(T::kMfmasN % 2 == 0, "a wave's columns must be a multiple of 32");

 public:
  struct Loaded {
    Words4 values[kGroupSteps][T::kMfmasN];
    u32 scales[T::kMfmasN / 2];
  };

  MXFP4_BLOCK DirectB(const Problem& problem, const typename T::Place& place)
      : values_(problem.b, T::N * (T::K / 2)),
        scales_(problem.b_scale, T::N * scale_columns(T::K)),
        column_(place.column) {}

  MXFP4_BLOCK Loaded load(const Walk<T>& walk, u32 chunk) const {
    Loaded loaded;
    const u32 scales = column_ * scale_columns(T::K) + 4 * lane_id() + walk.offset(chunk, 256);
    unroll<T::kMfmasN / 2>([&](auto i) {
      loaded.scales[i] = scales_.load<u32, Cache>(scales + i * 32 * scale_columns(T::K));
    });
    unroll<kGroupSteps * T::kMfmasN>([&](auto i) {
      constexpr u32 kFirst = i / T::kMfmasN * Op::kBlocks, kTile = i % T::kMfmasN;
      const u32 start = column_ * (T::K / 2) + 16 * lane_id() +
                        walk.offset(chunk, 256 * kGroupBlocks, kFirst + Op::lane_block());
      loaded.values[i / T::kMfmasN][kTile] =
          values_.load<Words4, Cache>(start + weight_offset(16 * kTile, kFirst, T::K));
    });
    return loaded;
  }

  // Past the end of K the values are zeros, but the scales are padding and may be NaN.
  static MXFP4_BLOCK void clear_padding(const Walk<T>& walk, u32 chunk, Loaded& loaded) {
    if (Walk<T>::kBlocks % kGroupBlocks == 0) return;
    const u32 real = (walk.has(chunk, Op::lane_block()) ? 0xffff : 0) |
                     (walk.has(chunk, Op::lane_block() + Op::kBlocks) ? 0xffff0000 : 0);
    unroll<T::kMfmasN / 2>([&](auto i) { loaded.scales[i] &= real; });
  }

 private:
  const Buffer values_, scales_;
  const u32 column_;
};

// One group's MFMAs, with reads of A running a few ahead. `midway` runs between its two steps.
template <class T, class B, class Midway>
MXFP4_BLOCK void multiply(typename T::Sums& sums, const SharedA<T>& a, const B& b, Midway midway) {
  // Lanes past the tile's rows repeat one, and their results go nowhere.
  const u32 row = Op::lane_row() % T::kRows;
  u32 a_scales[ceil_div(T::kRows, 32)];
  unroll<ceil_div(T::kRows, 32)>(
      [&](auto i) { a_scales[i] = a.scales[i][16 * Op::lane_block() + row]; });
  auto rows = prefetch<kGroupSteps * T::kMfmasM, 4>([&](u32 i) {
    const u32 block = i / T::kMfmasM * Op::kBlocks + Op::lane_block();
    return a.values[a.index(row, block) + i % T::kMfmasM * 16 * kGroupBlocks];
  });
  rows.start();
  rows.for_each([&](auto i, Words4 values) {
    constexpr int kStep = decltype(i)::value / T::kMfmasM, kMfma = decltype(i)::value % T::kMfmasM;
    if constexpr (kStep == 1 && kMfma == 0) midway();
    // Or the compiler puts the MFMAs off, and keeps all their operands in registers meanwhile.
    if constexpr (kStep == 0 || T::kMfmasM >= 4)
      unroll<T::kMfmasN>([&](auto across) { compute_now(sums[kMfma][across]); });
    unroll<T::kMfmasN>([&](auto across) {
      Op::accumulate<2 * kStep + kMfma % 2, 2 * kStep + across % 2>(
          sums[kMfma][across], values, a_scales[kMfma / 2], b.values[kStep][across],
          b.scales[across / 2]);
    });
  });
}

template <class T, bool Fused, int Depth, Scope CacheB, Scope CacheC>
__global__ __launch_bounds__(T::kThreads,
                             kWavesForPlainRegisters) void gemm(const void* a_values,
                                                                const uint8_t* b_values,
                                                                const uint8_t* b_scales, int m,
                                                                Problem problem) {
  static_assert(T::Op::kSize == 16, "the operands are laid out for the 16x16x128 MFMA");
  static_assert(Depth % 2 == 0, "each chunk in flight keeps to one of the two LDS buffers");
  // These come first and apart, where kernarg preload can reach them.
  problem.b = b_values, problem.b_scale = b_scales, problem.m = m;
  // A tall tile has no registers to spare, and takes so long that one chunk of A ahead is enough.
  constexpr u32 kChunks = Walk<T>::kChunks, kDepthA = T::kRows > 64 ? 1 : Depth;
  __shared__ SharedA<T> buffers[2][T::kWavesK];
  const auto place = T::place(problem);
  const Walk<T> walk(place);
  const std::conditional_t<Fused, FusedA<T>, QuantizedA<T>> a(
      a_values, rows_of<typename T::Dims>(problem), place);
  const DirectB<T, CacheB> b(problem, place);
  const auto meet = [] { T::kWavesN > 1 ? lds_barrier() : wave_barrier(); };

  // Prologue: fill the pipeline.
  decltype(a.load(walk, 0)) a_ring[kDepthA];
  decltype(b.load(walk, 0)) b_ring[Depth];
  const auto first_a = a.load(walk, 0);
  unroll<Depth>([&](auto i) {
    if (i < kDepthA && i + 1 < kChunks) a_ring[i % kDepthA] = a.load(walk, i + 1);
    if (i < kChunks) b_ring[i] = b.load(walk, i);
    pin_schedule();
  });
  a.share(first_a, buffers[0][place.wave_k]);

  // One barrier for each chunk is enough: a buffer is written again only after the barrier that
  // follows its reads. `left` counts the chunks after this one, as far as is known here.
  typename T::Sums sums = {};
  const auto take_turn = [&](u32 chunk, auto slot, u32 left) {
    const auto pass_on_a = [&] {
      if (left > 0) a.share(a_ring[slot % kDepthA], buffers[(slot + 1) % 2][place.wave_k]);
      if (left > kDepthA) a_ring[slot % kDepthA] = a.load(walk, chunk + 1 + kDepthA);
      pin_schedule();
    };
    meet();
    if (Fused) pass_on_a();  // quantizing fills the wait for B
    b.clear_padding(walk, chunk, b_ring[slot]);
    multiply<T>(sums, buffers[slot % 2][place.wave_k], b_ring[slot], [&] {
      if (!Fused) pass_on_a();
    });
    if (left >= Depth) b_ring[slot] = b.load(walk, chunk + Depth);
    pin_schedule();
  };
  constexpr u32 kRolled = (kChunks - 1) / Depth * Depth;
#pragma nounroll
  for (u32 chunk = 0; chunk < kRolled; chunk += Depth)
    unroll<Depth>([&](auto slot) { take_turn(chunk + slot, slot, kChunks); });
  unroll<kChunks - kRolled>(
      [&](auto slot) { take_turn(kRolled + slot, slot, kChunks - 1 - kRolled - slot); });

  unroll<T::kMfmasM * T::kMfmasN>(
      [&](auto i) { compute_now(sums[i / T::kMfmasN][i % T::kMfmasN]); });

  // Epilogue: add up the parts of K, and store.
  finish<T, true, CacheC>(sums, place, problem, {problem, place});
}

template <class T, bool Fused, int Depth, Scope CacheB = kCached, Scope CacheC = kCached,
          class Call>
void launch(const Call& problem) {
  // The workspace holds the partial sums, and then quantized A.
  constexpr u32 kBytesOfA = Fused ? 0 : quantize_a::workspace_bytes(T::M, T::K);
  require_room<partials_bytes<T>() + kBytesOfA, counters_needed<T>()>(problem);
  Problem rest = problem;
  rest.workspace = static_cast<uint8_t*>(problem.workspace) + partials_bytes<T>();
  if constexpr (!Fused) quantize_a::launch<typename T::Dims>(rest);
  const void* a = Fused ? problem.a : rest.workspace;
  hipLaunchKernelGGL((gemm<T, Fused, Depth, CacheB, CacheC>), dim3(T::workgroups(problem.m)),
                     dim3(T::kThreads), 0, problem.queue, a, problem.b, problem.b_scale, problem.m,
                     problem);
}

}  // namespace mxfp4::pipelined
