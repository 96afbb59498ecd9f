// A user's kernel, written against the released blocks. It calls all that they offered.
#include "blocks/prefetch.hpp"
#include "blocks/quantize.hpp"
#include "blocks/split_k.hpp"
#include "blocks/tiling.hpp"
#include "blocks/weights.hpp"

namespace own_blocks {

using namespace mxfp4;

template <class T>
constexpr bool names_exist() {
  using Op = typename T::Op;
  using B = Weights<Op, T::kAcross, T::kSteps>;
  return T::M && T::N && T::K && T::kRows && T::kColumns && T::kWavesN && T::kWavesK &&
         T::kSplitK && T::kWaves && T::kThreads && T::kDown && T::kAcross && T::kSteps &&
         T::kQuads && T::kTilesDown && T::kTilesAcross && T::kTiles && T::kWorkgroups && T::kBand &&
         T::kSharersOfA && Op::kSize && Op::kBlocks && Op::kDepth && Op::kQuads && B::kSteps &&
         B::kScaleLoads && Share<T>::kCount && RawBlock<2>::kPieces && kXcds && kComputeUnits &&
         kNowhere && kLanes && kCached != kDevice && smaller(1, 2) && round_up(1, 2) &&
         scale_columns(64) && scale_offset(1, 1, 64) && weight_offset(1, 1, 64);
}

template <class T, bool SingleLaunch>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(Problem problem) {
  static_assert(names_exist<T>() && T::kDown == 1);
  using Op = typename T::Op;
  using B = Weights<Op, T::kAcross>;
  const typename T::Place place = T::place();
  if (T::is_idle(place, problem)) return;

  u32 a_start = 2 * ((place.row + Op::lane_row()) * T::K + place.step * Op::kDepth +
                     Op::lane_block() * kBlock);
  const typename B::Start b_start(T::K, place.column, place.step);
  await_arguments(problem, a_start, b_start);
  const Buffer a(problem.a, 2 * rows_of<typename T::Dims>(problem) * T::K);
  const B b(problem, T::N, T::K, b_start);
  auto weights = prefetch<T::kSteps, 2>([&](u32 step) { return b.fetch(step); });
  weights.start();
  Output<T> output(problem, place);
  output.prepare();
  compute_now(a_start);
  pin_schedule();

  typename T::Sums sums = {};
  weights.for_each([&](auto step, const typename B::Fetched& fetched) {
    const Quantized<> block = quantize(RawBlock<>::load(a, a_start + 2 * step * Op::kDepth));
    fetched.accumulate(sums[0], 0, block.values, block.scale);
  });
  finish<T, SingleLaunch>(sums, place, problem, output);
}

// Compiled, and launched on no rows.
template <class T>
__global__ void the_rest(Problem problem) {
  __shared__ Words4 shared[kLanes];
  if (problem.m) return;
  using Op = typename T::Op;
  using B = Weights<Op, T::kAcross>;
  const auto place = T::place_of(0, xcd_order<8>(), wave_id<T::kWaves>());
  const Buffer a(problem.a, 64);
  const B b(problem, T::N, T::K, {T::K, place.column, place.step});
  ((InLds<Words4>*)shared)[lane_id()] = b.values.template load<Words4, kDevice>(
      b.value_offset(0), B::step_offset(place.split + place.tile + place.wave_n + place.wave_k));
  lds_barrier();
  u32 largest = largest_magnitude(RawBlock<4>::load(a, thread_id(), 0));
  fold_magnitudes(largest, shared[0]);
  typename T::Sums sums = {};
  Op::template accumulate<1, 2>(sums[0][0], shared[1], largest, shared[2],
                                b.fetch_scales(0).at(0, 0));
  const Partials<T, kDevice> partials(problem, place);
  partials.write(sum_waves<T>(sums, place));
  if (!arrives_last<2>(problem.counters)) return;
  const Share<T> share = partials.sum();
  const Output<T> output(problem, place, 0, T::N);
  output.store(share);
  Share<T>::for_each(place, [&](auto i, u32 quad) {
    const Floats4 value = share.quads[i] + quad_of<T>(sums, 0) + Op::quad(sums[0][0], 0);
    output.c.store(quad_offset<T>(place, quad, T::N) + Op::quad_column(0), to_bf16(value));
  });
}

template <class T, bool SingleLaunch>
void launch(const Problem& problem) {
  hipLaunchKernelGGL(the_rest<T>, dim3(1), dim3(T::kThreads), 0, problem.queue, problem);
  launch_tiled<T, SingleLaunch>(gemm<T, SingleLaunch>, problem);
}

}  // namespace own_blocks
