// Each wave takes its own part of K and loads it straight to LDS, a few steps ahead. The loads of
// A are coalesced and take no registers; LDS turns them into the MFMA's layout. A wave reads only
// what it loaded itself, so it waits on its own counter and needs no barrier.
#include "blocks/prefetch.hpp"
#include "blocks/quantize.hpp"
#include "blocks/split_k.hpp"
#include "blocks/tiling.hpp"
#include "blocks/weights.hpp"

namespace mxfp4::lds_pipeline {

using LdsPointer = InLds<Words4>*;

// Lane l's 16 bytes land at `to[l]`. clang 20 has no builtin for this.
__device__ void load_to_lds(__amdgpu_buffer_rsrc_t from, LdsPointer to, int bytes, int offset,
                            int scalar_offset, int immediate,
                            int cache_bits) __asm("llvm.amdgcn.raw.ptr.buffer.load.lds");

// Before an LDS read that it can see, the compiler waits for every load to LDS, which would
// drain the pipeline. So the reads are assembly, and wait for themselves.
MXFP4_WRAPPER void read_pair(LdsPointer first, LdsPointer second, Words4& to_first,
                             Words4& to_second) {
  asm volatile("ds_read_b128 %0, %2\n ds_read_b128 %1, %3\n s_waitcnt lgkmcnt(0)"
               : "=&v"(to_first), "=&v"(to_second)
               : "v"(first), "v"(second)
               : "memory");
}

template <int Outstanding>
MXFP4_WRAPPER void wait_for_loads() {
  asm volatile("s_waitcnt vmcnt(%0)" ::"n"(smaller(Outstanding, 63)) : "memory");
}

template <class T, int Buffers, bool BThroughLds, bool SingleLaunch>
__global__ __launch_bounds__(T::kThreads) void gemm(Problem problem) {
  using Op = typename T::Op;
  using B = Weights<Op, T::kMfmasN>;
  static_assert(T::kDividesK, "K must be a multiple of one MFMA's depth for each wave and split");
  static_assert(T::kMfmasM == 1 && T::kWavesN == 1,
                "each wave takes one MFMA's rows, and all columns");
  static_assert(T::kMfmasN % 2 == 0, "the columns must be a multiple of two MFMAs'");
  constexpr u32 kALoads = 4;                  // a step of A is 4 KiB with either MFMA
  constexpr u32 kRowPieces = Op::kDepth / 8;  // of 16 bytes, in one step of one row
  constexpr u32 kLdsLoads = kALoads + (BThroughLds ? T::kMfmasN : 0);
  constexpr u32 kStepLoads = kALoads + T::kMfmasN + B::kScaleLoads;
  constexpr bool kAlternates = T::kWaves == 8;
  __shared__ Words4 stages[T::kWaves][Buffers][kLdsLoads * kLanes];
  const auto coord = T::coord(problem);

  const Buffer a(problem.a, 2 * rows_of<typename T::Dims>(problem) * T::K);
  const B b(problem, T::N, T::K, {T::K, coord.column, coord.step});
  const auto stage_of = [&](u32 step) { return (LdsPointer)stages[coord.wave_k][step % Buffers]; };
  // A row's pieces are permuted, on their way in and again on their way out, to spread the banks.
  const auto swizzled = [](u32 row, u32 piece) {
    return piece ^ row * kRowPieces / 16 % kRowPieces;
  };

  auto steps = prefetch<T::kSteps, Buffers>([&](u32 step) {
    unroll<kALoads>([&](auto i) {
      const u32 row = (i * kLanes + lane_id()) / kRowPieces,
                piece = swizzled(row, lane_id() % kRowPieces);
      const u32 offset = 2 * ((coord.row + row) * T::K + coord.step * Op::kDepth) + 16 * piece;
      load_to_lds(a.resource, stage_of(step) + i * kLanes, 16, offset, 2 * step * Op::kDepth, 0, 0);
    });
    typename B::Fetched fetched;
    if constexpr (BThroughLds) {
      unroll<T::kMfmasN>([&](auto tile) {
        load_to_lds(b.values.resource, stage_of(step) + (kALoads + tile) * kLanes, 16,
                    b.value_offset(tile), B::step_offset(step), 0, 0);
      });
      fetched.scales = b.fetch_scales(step);
    } else {
      fetched = b.fetch(step);
    }
    asm volatile("" ::: "memory");  // the waits below count on whole steps being issued in order
    return fetched;
  });

  steps.start();

  // Eight waves are two on each SIMD. Half of them start one barrier late, so that one of each
  // pair computes while the other issues its loads.
  const bool starts_late = coord.wave_k >= T::kWaves / 2;
  if (kAlternates && starts_late) __builtin_amdgcn_s_barrier();

  typename T::Sums acc = {};
  steps.for_each([&](auto step, typename B::Fetched& fetched) {
    // Loads return in order. Once no more are outstanding than the later steps have issued, at
    // kStepLoads each, this step's have landed. Buffers - 1 steps are ahead, or fewer at the end.
    constexpr u32 kLeft = T::kSteps - 1 - step, kAhead = smaller(kLeft, Buffers - 1);
    wait_for_loads<kAhead * kStepLoads>();
    if (kAlternates) __builtin_amdgcn_s_barrier(), __builtin_amdgcn_s_setprio(1);

    const LdsPointer stage = stage_of(step), row = stage + Op::lane_row() * kRowPieces;
    const auto piece = [&](u32 i) {
      return row + swizzled(Op::lane_row(), 4 * Op::lane_block() + i);
    };
    RawBlock<> raw;
    unroll<2>([&](auto i) {
      read_pair(piece(2 * i), piece(2 * i + 1), raw.pieces[2 * i], raw.pieces[2 * i + 1]);
    });
    unroll<BThroughLds ? T::kMfmasN / 2 : 0>([&](auto i) {
      const LdsPointer tile = stage + (kALoads + 2 * i) * kLanes + lane_id();
      read_pair(tile, tile + kLanes, fetched.values[0][2 * i], fetched.values[0][2 * i + 1]);
    });
    const auto block = quantize(raw);
    fetched.accumulate(acc[0], 0, block.values, block.scale);
    if (kAlternates) __builtin_amdgcn_s_setprio(0), __builtin_amdgcn_s_barrier();
  });
  if (kAlternates && !starts_late) __builtin_amdgcn_s_barrier();
  finish<T, SingleLaunch>(sum_waves<T>(acc, coord), coord, problem, {problem, coord});
}

template <class T, int Buffers, bool BThroughLds, bool SingleLaunch, class Call>
void launch(const Call& problem) {
  launch_tiled<T, SingleLaunch>(gemm<T, Buffers, BThroughLds, SingleLaunch>, problem);
}

}  // namespace mxfp4::lds_pipeline
