// The GEMM kernel. Three policies say what it computes:
//
//   Scheduler   a workgroup's tile: which rows of A, which weights, and which of their columns
//   LoaderA     how A reaches LDS, from core/loaders.hpp
//   Epilogue    what becomes of the sums
//
// The K loop is rolled, and goes in chunks of two steps. Each step loads, and then multiplies:
//
//   chunk c + Stages   global memory --> LDS or registers        A and B
//   chunk c + 1        the wait for A, and its quantizing
//   chunk c            LDS --> fragments --MFMA--> acc           A x B
//
// With Alternates, half of the eight waves run one barrier late. Each SIMD has a wave of either
// half, so one of them multiplies while the other loads:
//
//   waves 0-3   | load 0 | mfma 0 | load 1 | mfma 1 | load 0 |
//   waves 4-7   |        | load 0 | mfma 0 | load 1 | mfma 1 |
#pragma once

#include "blocks/store.hpp"
#include "blocks/tiling.hpp"
#include "core/loaders.hpp"

namespace mxfp4::core {

template <int Stages, bool Alternates = false, int Stagger = 0, Scope CacheB = kCached,
          class FormatOfA = Mxfp4>
struct Pipeline {
  using Format = FormatOfA;
  static constexpr int kStages = Stages, kStagger = Stagger;
  static constexpr bool kAlternates = Alternates;
  static constexpr Scope kCacheB = CacheB;
};

// The first arguments repeat fields of the last two, where kernarg preload can reach them.
template <class T, class Scheduler, template <class, class, class> class LoaderA, class Epilogue,
          class Pipeline>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(
    const void* a_values, const uint8_t* b_values, const uint8_t* b_scales, u32 rows,
    MatrixA matrix_a, typename Scheduler::Call call) {
  constexpr int kStages = Pipeline::kStages;
  constexpr bool kAlternates = Pipeline::kAlternates;
  using Format = typename Pipeline::Format;
  using A = LoaderA<T, Pipeline, Scheduler>;
  constexpr u32 kChunks = KIterator<T, Pipeline::kStagger>::kChunks,
                kScaleWords = ceil_div(T::kBlockM, 32);
  static_assert(T::Op::kSize == 16, "the operands are laid out for the 16x16x128 MFMA");
  static_assert(!kAlternates || T::kWaves == 8, "alternating takes two waves on each SIMD");
  __shared__ union {
    typename A::Group buffers[A::kBuffers][T::kWavesK];
    typename Epilogue::Shared epilogue;
  } lds;
  matrix_a.values = a_values, matrix_a.rows = rows;
  const Scheduler tile(b_values, b_scales, matrix_a, call);
  if (tile.is_idle) return;
  u32 current = 0;  // the buffer of the chunk that is being multiplied
  const auto after = [&](u32 count) {
    return __builtin_elementwise_min(current + count, current + count - A::kBuffers);
  };
  const auto buffer = [&](u32 count) -> auto& {
    return lds.buffers[after(count)][tile.coord.wave_k];
  };
  const auto meet = [] { kAlternates || T::kWavesN > 1 ? lds_barrier() : wave_barrier(); };
  const bool is_late = wave_id<T::kWaves>() >= T::kWaves / 2;

  // Prologue: fill the pipeline.
  DirectB<T, Pipeline> b(tile);
  A a(matrix_a, tile);
  unroll<smaller(kStages, kChunks)>([&](auto chunk) {
    constexpr int kChunk = chunk;
    if constexpr (kChunk < A::kAhead)
      unroll<kGroupSteps>(
          [&](auto step) { a.template issue<kChunk, step>(kChunk, buffer(kChunk)); });
    unroll<kGroupSteps>([&](auto step) { b.template issue<kChunk, step>(kChunk); });
    pin_schedule();
  });
  a.template commit<0>(buffer(0));
  meet();
  if (kAlternates && is_late) __builtin_amdgcn_s_barrier();

  // `left` counts the chunks after this one, as far as is known when compiling.
  typename T::Sums acc = {};
  // Left to itself the compiler may make this a call, which moves all the sums to scratch.
  const auto take_chunk = [&](u32 chunk, auto slot, u32 left) __attribute__((always_inline)) {
    constexpr int kSlot = slot;
    const u32 row = Op::lane_row() % T::kBlockM;  // lanes past the tile's rows repeat one
    const auto& group = buffer(0);
    u32 a_scales[kScaleWords];
    unroll<kScaleWords>(
        [&](auto i) { a_scales[i] = group.scales[i][16 * Op::lane_block() + row]; });
    unroll<kGroupSteps>([&](auto step) {
      constexpr int kStep = step;
      // Load. A buffer is refilled only after the barrier that follows its last reads.
      Words4 fragments[T::kMfmasM][Format::kPieces];
      unroll<T::kMfmasM * Format::kPieces>([&](auto each) {
        constexpr u32 m = each / Format::kPieces, i = each % Format::kPieces;
        const u32 position = (kStep * Format::kPieces + i) * Op::kBlocks + Op::lane_block();
        fragments[m][i] =
            (&group.values[row][group.swizzled(row, position)])[16 * m * group.kRowPieces];
      });
      if (left >= A::kAhead)
        a.template issue<(kSlot + A::kAhead) % kStages, kStep>(chunk + A::kAhead,
                                                               buffer(A::kAhead % A::kBuffers));
      if (kStep == 1 && left > 0) a.template commit<(kSlot + 1) % kStages>(buffer(1));
      if (kAlternates || (kStep == 1 && left > 0)) meet();
      pin_schedule();

      // Multiply.
      if (kStep == 0) b.template clear_padding<kSlot>(chunk);
      if (kAlternates) __builtin_amdgcn_s_setprio(1);
      unroll<T::kMfmasM * T::kMfmasN>([&](auto i) {
        constexpr int m = i % T::kMfmasM, n = i / T::kMfmasM;
        Format::template accumulate<2 * kStep + m % 2, 2 * kStep + n % 2>(
            acc[m][n], fragments[m], a_scales[m / 2], b.values[kSlot][kStep][n],
            b.scales[kSlot][n / 2]);
      });
      // Or the compiler puts the MFMAs off, and keeps all their operands in registers meanwhile.
      unroll<T::kMfmasM * T::kMfmasN>(
          [&](auto i) { compute_now(acc[i / T::kMfmasN][i % T::kMfmasN]); });
      pin_schedule();
      if (kAlternates) __builtin_amdgcn_s_setprio(0), __builtin_amdgcn_s_barrier();
      if (left >= kStages) b.template issue<kSlot, kStep>(chunk + kStages);
      pin_schedule();
    });
    current = after(1);
  };
  constexpr u32 kRolled = (kChunks - 1) / kStages * kStages;
#pragma nounroll
  for (u32 chunk = 0; chunk < kRolled; chunk += kStages)
    unroll<kStages>([&](auto slot) { take_chunk(chunk + slot, slot, kChunks + kStages); });
  unroll<kChunks - kRolled>(
      [&](auto slot) { take_chunk(kRolled + slot, slot, kChunks - 1 - kRolled - slot); });
  if (kAlternates && !is_late) __builtin_amdgcn_s_barrier();

  // The epilogue gets the LDS where A was, once nothing is on its way there.
  if constexpr (sizeof lds.epilogue > 1) {
    asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
    lds_barrier();
  }
  Epilogue::finish(acc, lds.epilogue, tile, call);
}

template <class T, class Scheduler, template <class, class, class> class LoaderA, class Epilogue,
          class Pipeline>
void launch(u32 workgroups, const MatrixA& a, const uint8_t* b, const uint8_t* b_scales,
            const typename Scheduler::Call& call, Queue queue) {
  hipLaunchKernelGGL((gemm<T, Scheduler, LoaderA, Epilogue, Pipeline>), dim3(workgroups),
                     dim3(T::kThreads), 0, queue, a.values, b, b_scales, a.rows, a, call);
}

}  // namespace mxfp4::core
