// Each wave takes its own part of K, loads A and B straight into registers, and quantizes A where
// the MFMA wants it. Nothing waits at a barrier until the waves add up their sums.
#include "blocks/prefetch.hpp"
#include "blocks/quantize.hpp"
#include "blocks/split_k.hpp"
#include "blocks/tiling.hpp"
#include "blocks/weights.hpp"

namespace mxfp4::direct {

// Depth is the number of steps of K whose loads are in flight.
template <class T, int Depth, bool SingleLaunch>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(Problem problem) {
  using Op = typename T::Op;
  using B = Weights<Op, T::kAcross, T::kSteps>;
  static_assert(T::kDividesK, "K must be a multiple of one MFMA's depth for each wave and split");
  const auto place = T::place(problem);

  const u32 a_start = 2 * ((place.row + Op::lane_row()) * T::K + place.step * Op::kDepth +
                           Op::lane_block() * kBlock);
  const typename B::Start b_start(T::K, place.column, place.step);
  await_arguments(problem, a_start, b_start);
  const Buffer a(problem.a, 2 * rows_of<typename T::Dims>(problem) * T::K);
  const B b(problem, T::N, T::K, b_start);

  struct Fetched {
    RawBlock<> a[B::kSteps][T::kDown];
    typename B::Fetched b;
  };
  auto fetches = prefetch<T::kSteps / B::kSteps, ceil_div(Depth, B::kSteps)>([&](u32 fetch) {
    Fetched fetched;  // A comes first, so that quantizing it overlaps the wait for B
    unroll<B::kSteps * T::kDown>([&](auto i) {
      const u32 step = fetch * B::kSteps + i / T::kDown, row = i % T::kDown * Op::kSize;
      fetched.a[i / T::kDown][i % T::kDown] =
          RawBlock<>::load(a, a_start + 2 * (row * T::K + step * Op::kDepth));
    });
    fetched.b = b.fetch(fetch * B::kSteps);
    return fetched;
  });

  fetches.start();

  typename T::Sums sums = {};
  fetches.for_each([&](auto, const Fetched& fetched) {
    unroll<B::kSteps * T::kDown>([&](auto i) {
      const auto block = quantize(fetched.a[i / T::kDown][i % T::kDown]);
      fetched.b.accumulate(sums[i % T::kDown], i / T::kDown, block.values, block.scale);
    });
  });
  finish<T, SingleLaunch>(sums, place, problem, {problem, place});
}

template <class T, int Depth, bool SingleLaunch = false>
void launch(const Problem& problem) {
  launch_tiled<T, SingleLaunch, true>(gemm<T, Depth, SingleLaunch>, problem);
}

}  // namespace mxfp4::direct
