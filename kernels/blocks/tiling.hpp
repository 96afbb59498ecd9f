// How a GEMM is cut up among workgroups and waves, and which piece is whose.
#pragma once

#include "blocks/mfma.hpp"

namespace mxfp4 {

constexpr u32 kXcds = 8, kComputeUnits = 256;

// Workgroup i runs on XCD i % 8, and each XCD has its own L2. This renumbers the workgroups so
// that one XCD's are consecutive, and so neighbours share what they load.
MXFP4_BLOCK u32 xcd_order(u32 workgroups) {
  const u32 id = __builtin_amdgcn_workgroup_id_x(), xcd = id % kXcds;
  __builtin_assume(id < workgroups);
  return xcd * (workgroups / kXcds) + __builtin_elementwise_min(xcd, workgroups % kXcds) +
         id / kXcds;
}

// A workgroup computes BlockM x BlockN of C over 1 / SplitK of K. Its waves divide the columns
// WavesN ways and that part of K WavesK ways. Tiles are taken down GroupM rows of tiles (0 for
// all), then across, so that an XCD's share of C is a compact patch.
template <class Dims_, int Size, int BlockM, int BlockN, int WavesN, int WavesK, int SplitK = 1,
          int GroupM = 0>
struct Tiling {
  using Dims = Dims_;
  using Op = Mfma<Size>;
  static constexpr u32 M = Dims::M, N = Dims::N, K = Dims::K;
  static constexpr u32 kBlockM = BlockM, kBlockN = BlockN;
  static constexpr u32 kWavesN = WavesN, kWavesK = WavesK, kSplitK = SplitK;
  static constexpr u32 kWaves = WavesN * WavesK, kThreads = kWaves * kLanes;

  // One wave's MFMAs: along M, along N and along K.
  static constexpr u32 kMfmasM = ceil_div(BlockM, Size), kMfmasN = BlockN / (Size * WavesN);
  static constexpr u32 kSteps = K / (Op::kDepth * WavesK * SplitK);
  static constexpr u32 kQuads = kMfmasM * kMfmasN * Op::kQuads;
  using Sums = typename Op::Sums[kMfmasM][kMfmasN];  // the accumulators

  static_assert(BlockN % (Size * WavesN) == 0, "each wave needs whole MFMA tiles of the columns");
  static_assert(BlockM <= Size || BlockM % Size == 0,
                "the rows must fit one MFMA, or fill several");
  static_assert(kWaves <= 16, "a workgroup has at most 16 waves");
  // A kernel that takes kSteps steps must assert this, or it would drop the rest of K.
  static constexpr bool kDividesK = K % (Op::kDepth * WavesK * SplitK) == 0;

  static constexpr u32 kTilesDown = ceil_div(M, BlockM), kTilesAcross = ceil_div(N, BlockN);
  static constexpr u32 kTiles = kTilesDown * kTilesAcross;
  static constexpr u32 kGroupM = GroupM && GroupM < kTilesDown ? GroupM : kTilesDown;
  // About this many workgroups of one XCD read the same rows of A at once, and kGroupM the same B.
  static constexpr u32 kSharersOfA = ceil_div(smaller(kTiles, kComputeUnits), kXcds* kGroupM);

  struct TileCoord {
    u32 split, tile, wave_n, wave_k;
    u32 row, column;  // the wave's first
    u32 step;         // its first along K
  };

  static MXFP4_BLOCK TileCoord coord_of(u32 split, u32 tile, u32 wave, u32 down = kTilesDown) {
    const u32 top = tile / (kGroupM * kTilesAcross) * kGroupM,
              rest = tile % (kGroupM * kTilesAcross);
    const u32 height = down % kGroupM && top + kGroupM > down ? down % kGroupM : kGroupM;
    const u32 wave_n = wave % WavesN, wave_k = wave / WavesN;
    return {split,
            tile,
            wave_n,
            wave_k,
            (top + rest % height) * BlockM,
            rest / height * BlockN + wave_n * kMfmasN * Size,
            (split * WavesK + wave_k) * kSteps};
  }

  // With a range of M, only the tiles that have rows are launched.
  static constexpr u32 tiles_down(u32 m) {
    return Dims::kRuntimeRows && kTilesDown > 1 ? ceil_div(m, BlockM) : kTilesDown;
  }
  static constexpr u32 workgroups(u32 m) { return tiles_down(m) * kTilesAcross * SplitK; }

  // In a grid of `workgroups(problem.m)`.
  static MXFP4_BLOCK TileCoord coord(const Problem& problem) {
    const u32 down = tiles_down(problem.m);
    const u32 tiles = down * kTilesAcross, order = xcd_order(tiles * SplitK);
    __builtin_assume(order < tiles * SplitK);
    const u32 split = SplitK > 1 ? order / tiles : 0;
    return coord_of(split, SplitK > 1 ? order % tiles : order, wave_id<kWaves>(), down);
  }
};

}  // namespace mxfp4
