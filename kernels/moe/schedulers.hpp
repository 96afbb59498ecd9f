// The core's schedulers for experts. A workgroup gets one tile of the sort, and some of the columns
// of that tile's expert. The grid has room for any routing, and the workgroups that are left over
// end at once.
#pragma once

#include "core/gemm.hpp"
#include "moe/workspace.hpp"

namespace mxfp4::moe {

// Workgroup i runs on XCD i % 8. A run of this many tiles, with the same columns, goes to one XCD
// at one time, so that an expert's tiles find its weights in L2.
constexpr u32 kRun = 4;

template <class T>
struct ExpertTile {
  using Call = moe::Call;
  const uint8_t *b, *b_scale;
  typename T::TileCoord coord;
  Tile tile;
  bool is_idle;

  static constexpr u32 workgroups(u32 tiles) {
    return round_up(ceil_div(tiles, kRun) * T::kTilesAcross, kXcds) * kRun;
  }

  static MXFP4_BLOCK u32 run() {
    const u32 id = __builtin_amdgcn_workgroup_id_x();
    return id / (kXcds * kRun) * kXcds + id % kXcds;
  }
  static MXFP4_BLOCK u32 across() { return run() % T::kTilesAcross; }
  static MXFP4_BLOCK u32 number() {
    return run() / T::kTilesAcross * kRun + __builtin_amdgcn_workgroup_id_x() / kXcds % kRun;
  }

  // A scalar load, which does not queue behind the CU's other loads.
  static MXFP4_BLOCK Tile sorted_tile(const Call& call) {
    using Constant = Words4 __attribute__((address_space(4)));
    if (number() >= call.tiles) return {};
    return __builtin_bit_cast(Tile, ((const Constant*)call.sorted.tiles)[number()]);
  }

  MXFP4_BLOCK ExpertTile(const uint8_t* weights, const uint8_t* scales, Tile tile)
      : coord(T::coord_of(0, across(), wave_id<T::kWaves>())), tile(tile), is_idle(!tile.count) {
    const Matrix matrix(weights, scales, tile.expert, T::N, T::K);
    b = matrix.values, b_scale = matrix.scales;
  }

  MXFP4_BLOCK Row sorted_row(const Call& call, u32 row) const {
    return Buffer(call.sorted.rows + tile.first, sizeof(Row) * tile.count)
        .load<Row>(sizeof(Row) * row);
  }
};

// For the first GEMM. Its rows are those tokens of x that the tile names. Each 64 of its columns
// are 32 of the gate and the same 32 of up, which make one block of h.
template <class T, class Dims, bool SortsItself>
struct GateUpTile : ExpertTile<T> {
  using Sort = OwnSort<Dims::kTokens * Dims::kTopK, Dims::kExperts, T::kBlockM, T::kThreads>;
  static constexpr bool kGathers = true;
  const Call& call;

  MXFP4_BLOCK GateUpTile(const uint8_t* weights, const uint8_t* scales, MatrixA& x,
                         const Call& call)
      : ExpertTile<T>(weights, scales, find(call)), call(call) {
    x.is_half = false;
  }

  MXFP4_BLOCK u32 row_of_a(u32 row) const {
    const u32 token = pair_of(row) / Dims::kTopK;
    return row < this->tile.count ? token : kNowhere;
  }

  // The wave's first in h.
  MXFP4_BLOCK u32 h_column() const { return this->coord.column / 64 * 32; }

  MXFP4_BLOCK u32 column(u32 pair) const {
    const u32 own = this->coord.column + 32 * pair;
    return is_interleaved(call.problem) ? own : h_column() + own / 32 % 2 * Dims::kIntermediate;
  }

  // If it has done its own sorting, the tile's first wave writes that down for the second GEMM.
  MXFP4_BLOCK void publish() const {
    if (!SortsItself || this->coord.column || this->coord.wave_k) return;
    for (u32 row = lane_id(); row < this->tile.count; row += kLanes)
      call.sorted.rows[this->tile.first + row] = {pair_of(row),
                                                  weight_of(call.problem, pair_of(row))};
  }

 private:
  static MXFP4_BLOCK Sort& sort() {
    __shared__ Sort sort;
    return sort;
  }

  static MXFP4_BLOCK Tile find(const Call& call) {
    if constexpr (SortsItself) {
      const u32 number = ExpertTile<T>::number();
      const Tile tile = sort().find(call.problem, number);
      if (ExpertTile<T>::across() == 0 && thread_id() == 0 && number < call.tiles)
        call.sorted.tiles[number] = tile;
      return tile;
    } else {
      return ExpertTile<T>::sorted_tile(call);
    }
  }

  MXFP4_BLOCK u32 pair_of(u32 row) const {
    if constexpr (SortsItself)
      return sort().pair_of(row);
    else
      return this->sorted_row(call, row).pair;
  }
};

// For the second GEMM, whose rows of h lie in the sorted order already.
template <class T>
struct DownTile : ExpertTile<T> {
  static constexpr bool kGathers = false;
  u32 pairs[T::kMfmasM];  // of the rows that the lane will store
  float weights[T::kMfmasM];

  MXFP4_BLOCK DownTile(const uint8_t* w2, const uint8_t* scales, MatrixA& h, const Call& call)
      : ExpertTile<T>(w2, scales, ExpertTile<T>::sorted_tile(call)) {
    h.rows = this->tile.first + this->tile.count;
    unroll<T::kMfmasM>([&](auto m) {
      const Row row = this->sorted_row(call, 16 * m + T::Op::lane_row());
      pairs[m] = row.pair, weights[m] = row.weight;
    });
  }

  MXFP4_BLOCK u32 row_of_a(u32 row) const { return this->tile.first + row; }
  MXFP4_BLOCK u32 column(u32 pair) const { return this->coord.column + 32 * pair; }
};

}  // namespace mxfp4::moe
