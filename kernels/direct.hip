// Each wave takes its own part of K, loads A and B straight into registers, and quantizes A where
// the MFMA wants it. Nothing waits at a barrier until the waves add up their sums.
//
//   K:  | wave 0 | wave 1 | wave 2 | wave 3 | wave 0 | wave 1 | ...
//       |<------- workgroup of split 0 ---->|<--- split 1 ----
//
//   each step   A and B --load--> registers --quantize A--> MFMA --> accumulators
//   epilogue    the waves add up in LDS, and the splits through the workspace
#include "blocks/prefetch.hpp"
#include "blocks/quantize.hpp"
#include "blocks/split_k.hpp"
#include "blocks/tiling.hpp"
#include "blocks/weights.hpp"

namespace mxfp4::direct {

// Stages is the number of steps of K whose loads are in flight.
template <class T, int Stages, bool SingleLaunch>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(Problem problem) {
  using Op = typename T::Op;
  using B = Weights<Op, T::kMfmasN, T::kSteps>;
  static_assert(T::kDividesK, "K must be a multiple of one MFMA's depth for each wave and split");
  const auto coord = T::coord(problem);

  // Addresses, worked out while the kernel's arguments arrive.
  const u32 a_start = 2 * ((coord.row + Op::lane_row()) * T::K + coord.step * Op::kDepth +
                           Op::lane_block() * kBlock);
  const typename B::Start b_start(T::K, coord.column, coord.step);
  await_arguments(problem, a_start, b_start);
  const Buffer a(problem.a, 2 * rows_of<typename T::Dims>(problem) * T::K);
  const B b(problem, T::N, T::K, b_start);

  // Prologue: issue the first loads. Each later one goes out as its registers come free.
  struct Fetched {
    RawBlock<> a[B::kSteps][T::kMfmasM];
    typename B::Fetched b;
  };
  auto fetches = prefetch<T::kSteps / B::kSteps, ceil_div(Stages, B::kSteps)>([&](u32 fetch) {
    Fetched fetched;  // A comes first, so that quantizing it overlaps the wait for B
    unroll<B::kSteps * T::kMfmasM>([&](auto i) {
      const u32 step = fetch * B::kSteps + i / T::kMfmasM, row = i % T::kMfmasM * Op::kSize;
      fetched.a[i / T::kMfmasM][i % T::kMfmasM] =
          RawBlock<>::load(a, a_start + 2 * (row * T::K + step * Op::kDepth));
    });
    fetched.b = b.fetch(fetch * B::kSteps);
    return fetched;
  });
  fetches.start();

  // The K loop, unrolled.
  typename T::Sums acc = {};
  fetches.for_each([&](auto, const Fetched& fetched) {
    unroll<B::kSteps * T::kMfmasM>([&](auto i) {
      const auto block = quantize(fetched.a[i / T::kMfmasM][i % T::kMfmasM]);
      fetched.b.accumulate(acc[i % T::kMfmasM], i / T::kMfmasM, block.values, block.scale);
    });
  });

  // Epilogue: add up the parts of K, and store.
  finish<T, SingleLaunch>(sum_waves<T>(acc, coord), coord, problem, {problem, coord});
}

template <class T, int Stages, bool SingleLaunch = false, class Call>
void launch(const Call& problem) {
  launch_tiled<T, SingleLaunch>(gemm<T, Stages, SingleLaunch>, problem);
}

}  // namespace mxfp4::direct
