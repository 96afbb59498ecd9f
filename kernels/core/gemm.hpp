// One workgroup's tile of a GEMM. Three policies say what it is a tile of:
//
//   tile       from a scheduler: which rows of A, which weights, and which of their columns
//   LoaderA    how A reaches LDS, from core/loaders.hpp
//   epilogue   what becomes of the sums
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

template <class T, template <class, int> class LoaderA, int Stages, bool Alternates, Scope CacheB,
          class Tile, class Epilogue>
MXFP4_BLOCK void gemm(const Tile& tile, const MatrixA& matrix_a, Epilogue epilogue) {
  using A = LoaderA<T, Stages>;
  constexpr u32 kChunks = KIterator<T>::kChunks, kScaleWords = ceil_div(T::kRows, 32);
  static_assert(T::Op::kSize == 16, "the operands are laid out for the 16x16x128 MFMA");
  static_assert(!Alternates || T::kWaves == 8, "alternating takes two waves on each SIMD");
  __shared__ union {
    typename A::Group buffers[A::kBuffers][T::kWavesK];
    WaveSums<T> sums;
  } lds;
  const auto buffer = [&](u32 chunk) -> auto& {
    return lds.buffers[chunk % A::kBuffers][tile.place.wave_k];
  };
  const auto meet = [] { Alternates || T::kWavesN > 1 ? lds_barrier() : wave_barrier(); };
  const bool is_late = wave_id<T::kWaves>() >= T::kWaves / 2;

  // Prologue: fill the pipeline.
  DirectB<T, Stages, CacheB> b(tile);
  A a(matrix_a, tile);
  unroll<smaller(Stages, kChunks)>([&](auto chunk) {
    if constexpr (chunk < A::kAhead) a.template issue<chunk>(chunk, buffer(chunk));
    unroll<kGroupSteps>([&](auto step) { b.template issue<decltype(chunk)::value, step>(chunk); });
    pin_schedule();
  });
  a.template commit<0>(buffer(0));
  meet();
  if (Alternates && is_late) __builtin_amdgcn_s_barrier();

  // `left` counts the chunks after this one, as far as is known when compiling.
  typename T::Sums acc = {};
  const auto take_chunk = [&](u32 chunk, auto slot, u32 left) {
    constexpr int kSlot = slot;
    const u32 row = Op::lane_row() % T::kRows;  // lanes past the tile's rows repeat one
    const auto& group = buffer(chunk);
    u32 a_scales[kScaleWords];
    unroll<kScaleWords>(
        [&](auto i) { a_scales[i] = group.scales[i][16 * Op::lane_block() + row]; });
    unroll<kGroupSteps>([&](auto step) {
      constexpr int kStep = step;
      // Load. A buffer is refilled only after the barrier that follows its last reads.
      Words4 fragments[T::kMfmasM];
      const u32 block = group.swizzled(row, kStep * Op::kBlocks + Op::lane_block());
      unroll<T::kMfmasM>(
          [&](auto m) { fragments[m] = (&group.values[row][block])[16 * m * kGroupBlocks]; });
      if (kStep == 0 && left >= A::kAhead)
        a.template issue<(kSlot + A::kAhead) % Stages>(chunk + A::kAhead,
                                                       buffer(chunk + A::kAhead));
      if (kStep == 1 && left > 0) a.template commit<(kSlot + 1) % Stages>(buffer(chunk + 1));
      if (Alternates || (kStep == 1 && left > 0)) meet();
      pin_schedule();

      // Multiply.
      if (kStep == 0) b.template clear_padding<kSlot>(chunk);
      if (Alternates) __builtin_amdgcn_s_setprio(1);
      unroll<T::kMfmasM * T::kMfmasN>([&](auto i) {
        constexpr int m = i / T::kMfmasN, n = i % T::kMfmasN;
        Op::accumulate<2 * kStep + m % 2, 2 * kStep + n % 2>(
            acc[m][n], fragments[m], a_scales[m / 2], b.values[kSlot][kStep][n],
            b.scales[kSlot][n / 2]);
      });
      // Or the compiler puts the MFMAs off, and keeps all their operands in registers meanwhile.
      unroll<T::kMfmasM * T::kMfmasN>(
          [&](auto i) { compute_now(acc[i / T::kMfmasN][i % T::kMfmasN]); });
      pin_schedule();
      if (Alternates) __builtin_amdgcn_s_setprio(0), __builtin_amdgcn_s_barrier();
      if (left >= Stages) b.template issue<kSlot, kStep>(chunk + Stages);
      pin_schedule();
    });
  };
  constexpr u32 kRolled = (kChunks - 1) / Stages * Stages;
#pragma nounroll
  for (u32 chunk = 0; chunk < kRolled; chunk += Stages)
    unroll<Stages>([&](auto slot) { take_chunk(chunk + slot, slot, kChunks + Stages); });
  unroll<kChunks - kRolled>(
      [&](auto slot) { take_chunk(kRolled + slot, slot, kChunks - 1 - kRolled - slot); });
  if (Alternates && !is_late) __builtin_amdgcn_s_barrier();

  // Epilogue. The waves add up their parts of K where A was, once nothing is on its way there.
  if constexpr (T::kWavesK > 1) {
    asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
    lds_barrier();
  }
  epilogue(acc, lds.sums);
}

}  // namespace mxfp4::core
