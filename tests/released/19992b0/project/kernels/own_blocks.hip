// A user's kernel that uses every name which docs/own-kernels.md promises.
#include "blocks/layout.hpp"
#include "blocks/mfma.hpp"
#include "blocks/quantize.hpp"
#include "blocks/store.hpp"
#include "blocks/tiling.hpp"

namespace own_blocks {

using namespace mxfp4;

// One wave computes one MFMA's tile of C, with quantized A passing through LDS.
template <class Dims, int Size>
__global__ __launch_bounds__(kLanes) void gemm(Problem problem) {
  using Op = Mfma<Size>;
  constexpr u32 N = Dims::N, K = Dims::K;
  static_assert(Op::kDepth == Op::kBlocks * kBlock && std::is_same_v<Words4, Vector<u32, 4>>);
  const u32 m = Dims::kRuntimeRows ? problem.m : Dims::M;
  const u32 row = blockIdx.y * Size + Op::lane_row(), column = blockIdx.x * Size;
  const Buffer a(problem.a, 2 * m * K), b(problem.b, N * K / 2), c(problem.c, 2 * m * N);
  const Buffer scales(problem.b_scale, round_up(N, 256) * scale_columns(K));
  __shared__ Words4 shared[kLanes];

  typename Op::Sums sums = {};
  for (u32 block = Op::lane_block(); block < K / kBlock; block += Op::kBlocks) {
    const Quantized<> ours = quantize(RawBlock<>::load(a, 2 * (row * K + kBlock * block)));
    shared[lane_id() ^ 1] = ours.values;
    lds_barrier();
    Op::accumulate(sums, shared[lane_id() ^ 1], ours.scale,
                   b.load<Words4>(weight_offset(column + Op::lane_row(), block, K)),
                   scales.load<uint8_t>(scale_offset(column + Op::lane_row(), block, K)));
    lds_barrier();
  }
  unroll<Op::kQuads>([&](auto i) {
    const Floats4 quad = Op::quad(sums, i);
    const Words2 results = to_bf16(quad);
    c.store(row < m ? 2 * (row * N + column + Op::quad_column(i)) : kNowhere, results);
  });
}

// Its variant, which stays as it was stored, names a Tiling.
template <class T, bool SingleLaunch>
void launch(const Problem& problem) {
  constexpr int kSize = SingleLaunch ? 16 : 32;
  const dim3 grid(problem.n / kSize, ceil_div(problem.m, kSize));
  hipLaunchKernelGGL((gemm<typename T::Dims, kSize>), grid, dim3(kLanes), 0, problem.queue,
                     problem);
}

}  // namespace own_blocks
