// A small MXFP4 GEMM to start from. Each wave computes one 16x16 tile of C, 128 values of K at a
// time. In each step, lane l supplies block l / 16 (32 values) of row l % 16, for both A and B.
#include "blocks/layout.hpp"
#include "blocks/mfma.hpp"
#include "blocks/quantize.hpp"
#include "blocks/store.hpp"

namespace my_kernel {

using namespace mxfp4;
using Op = Mfma<16>;

template <class Dims, int Waves>
__global__ __launch_bounds__(64 * Waves) void gemm(const uint16_t* a, const uint8_t* b,
                                                   const uint8_t* b_scale, uint16_t* c, int m) {
  constexpr int N = Dims::N, K = Dims::K;
  const int row = blockIdx.y * 16 + Op::lane_row();
  const int first_column = (blockIdx.x * Waves + threadIdx.x / 64) * 16;
  const int column = first_column + Op::lane_row();
  const Buffer rows(a, 2 * m * K);  // rows past the last read as zeros

  Op::Sums acc = {};
  for (int step = 0; step < K / 128; ++step) {
    const int block = 4 * step + Op::lane_block();
    const Quantized<> ours = quantize(RawBlock<>::load(rows, 2 * (row * K + 32 * block)));
    const Words4 weights = *reinterpret_cast<const Words4*>(b + weight_offset(column, block, K));
    const uint8_t scale = b_scale[scale_offset(column, block, K)];
    Op::accumulate(acc, ours.values, ours.scale, weights, scale);
  }

  // Each lane holds four adjacent columns of its row.
  if (row < m) {
    *reinterpret_cast<Words2*>(c + row * N + first_column + Op::quad_column(0)) = to_bf16(acc);
  }
}

template <class Dims, int Waves>
void launch(const Problem& problem) {
  const dim3 grid(Dims::N / (16 * Waves), (problem.m + 15) / 16);
  hipLaunchKernelGGL((gemm<Dims, Waves>), grid, dim3(64 * Waves), 0, problem.queue, problem.a,
                     problem.b, problem.b_scale, problem.c, problem.m);
}

}  // namespace my_kernel
