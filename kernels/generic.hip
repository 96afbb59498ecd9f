// Any shape, with its dimensions known only at run time. A workgroup computes 32 rows of C, and its
// four waves take turns along K, each loading one step ahead.
#include "blocks/quantize.hpp"
#include "blocks/store.hpp"
#include "blocks/tiling.hpp"
#include "blocks/weights.hpp"

namespace mxfp4::generic {

using Op = Mfma<32>;
constexpr u32 kBlockM = 32, kWaves = 4;

template <int BlockN>
__global__ __launch_bounds__(kWaves* kLanes, kWavesForPlainRegisters) void gemm(Problem problem) {
  using Tile =
      Tiling<Dims<kBlockM, 64, 256>, 32, kBlockM, BlockN, 1, kWaves>;  // N is a multiple of 64
  const u32 m = problem.m, n = problem.n, k = problem.k;
  const u32 down = ceil_div(m, kBlockM), tile = xcd_order(down * ceil_div(n, BlockN));
  auto coord = Tile::coord_of(0, 0, wave_id<kWaves>());
  coord.row = tile % down * kBlockM;
  coord.column = tile / down * BlockN;

  const Buffer a(problem.a, 2 * m * k);
  const Weights<Op, Tile::kMfmasN> b(problem, n, k, {k, coord.column, 0});
  const u32 a_start = 2 * ((coord.row + Op::lane_row()) * k + Op::lane_block() * kBlock);
  const auto load_a = [&](u32 step) {
    return RawBlock<>::load(a, a_start + 2 * step * Op::kDepth);
  };

  typename Tile::Sums acc = {};
  const u32 steps = k / Op::kDepth;
  if (u32 step = coord.step; step < steps) {
    auto raw = load_a(step);
    auto weights = b.fetch(step);
    while ((step += Tile::kWavesK) < steps) {
      const auto block = quantize(raw);
      const auto current = weights;
      raw = load_a(step);
      weights = b.fetch(step);
      current.accumulate(acc[0], 0, block.values, block.scale);
    }
    const auto block = quantize(raw);
    weights.accumulate(acc[0], 0, block.values, block.scale);
  }
  Output<Tile>(problem, coord, m, n).store(sum_waves<Tile>(acc, coord));
}

// A wider tile quantizes A fewer times, so this takes the widest that still fills most of the chip.
template <int BlockN = 256>
void launch(const Problem& problem) {
  const u32 tiles = ceil_div(problem.m, kBlockM) * ceil_div(problem.n, BlockN);
  if constexpr (BlockN > 64) {
    if (tiles <= kComputeUnits / 2) return launch<BlockN / 2>(problem);
  }
  hipLaunchKernelGGL(gemm<BlockN>, dim3(tiles), dim3(kWaves * kLanes), 0, problem.queue, problem);
}

}  // namespace mxfp4::generic
