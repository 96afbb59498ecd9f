// Sorts the pairs by expert, and cuts each expert's into tiles of at most `BlockM`.
//
//   pairs    0  1  2  3  4  5  6  7        rows    1  4  6 | 2 | 0  3  7
//   expert   3  0  1  3  0 -1  0  3        tiles  {0, 0, 2} {0, 2, 1} {1, 3, 1} {3, 4, 2} {3, 6, 1}
#pragma once

#include "moe/expert.hpp"

namespace mxfp4::moe {

struct alignas(16) Tile {
  u32 expert, first, count, unused;  // its rows; after the last tile, the count is 0
};

struct alignas(8) Row {
  u32 pair;
  float weight;
};

struct Sorted {
  Tile* tiles;
  Row* rows;
};

// For any routing.
constexpr u32 most_tiles(u32 pairs, u32 experts, u32 rows) {
  return smaller(pairs, (pairs + experts * (rows - 1)) / rows);
}

// Of a value in each lane, the sum over the lanes before this one.
MXFP4_BLOCK u32 sum_before(u32 value) {
  u32 sum = value;
  unroll<4>([&](auto i) {
    sum += __builtin_amdgcn_update_dpp(0u, sum, 0x110 + (1 << i), 15, 15, true);
  });                                                                  // row_shr
  sum += __builtin_amdgcn_update_dpp(0u, sum, 0x142, 0xa, 15, false);  // row_bcast:15
  sum += __builtin_amdgcn_update_dpp(0u, sum, 0x143, 0xc, 15, false);  // row_bcast:31
  return sum - value;
}

// How many pairs each expert has, in LDS. A lane looks after kEach experts in a row.
template <u32 Experts, u32 BlockM, u32 Threads>
struct Histogram {
  static constexpr u32 kEach = ceil_div(Experts, kLanes);
  u32 counts[kEach * kLanes];

  MXFP4_BLOCK void clear() {
    for (u32 i = thread_id(); i < kEach * kLanes; i += Threads) counts[i] = 0;
    lds_barrier();
  }

  MXFP4_BLOCK u32 take(u32 expert) {
    return __hip_atomic_fetch_add(counts + expert, 1, __ATOMIC_RELAXED,
                                  __HIP_MEMORY_SCOPE_WORKGROUP);
  }

  // Calls `visit` for each of the lane's experts, with all its rows and the number of its first
  // tile. Returns the number of tiles.
  template <class Visit>
  MXFP4_BLOCK u32 scan(Visit visit) const {
    u32 own[kEach], rows = 0, tiles = 0;
    unroll<kEach>([&](auto i) {
      own[i] = counts[kEach * lane_id() + i];
      rows += own[i], tiles += ceil_div(own[i], BlockM);
    });
    u32 row = sum_before(rows), tile = sum_before(tiles);
    unroll<kEach>([&](auto i) {
      visit(Tile{kEach * lane_id() + i, row, own[i]}, tile);
      row += own[i], tile += ceil_div(own[i], BlockM);
    });
    return __builtin_amdgcn_readlane(tile, kLanes - 1);
  }
};

MXFP4_BLOCK float weight_of(const Problem& problem, u32 pair) {
  return Buffer(problem.topk_weights, 4 * problem.tokens * problem.top_k).load<float>(4 * pair);
}

// One workgroup sorts them all. The order within an expert is that of the atomics, and cannot
// change the result, since each row is computed on its own.
template <u32 Pairs, u32 Experts, u32 BlockM, u32 Threads>
MXFP4_BLOCK void sort_all(const Problem& problem, Sorted sorted) {
  // A thread loads so many pairs at once. If those are all, it keeps them, and the rows go through
  // LDS, from which they can be stored in order.
  constexpr u32 kBatch = smaller(ceil_div(Pairs, Threads), 6);
  constexpr bool kIsOneBatch = Pairs <= kBatch * Threads;
  __shared__ Histogram<Experts, BlockM, Threads> histogram, cursors;
  __shared__ Row staged[kIsOneBatch ? Pairs : 1];
  const u32 pairs = problem.tokens * problem.top_k;
  u32 experts[kBatch];
  Row rows[kBatch];
  const auto load = [&](u32 first) {
    unroll<kBatch>([&](auto i) {
      const u32 pair = first + i * Threads + thread_id();
      experts[i] = expert_of(problem, pair, Experts), rows[i] = {pair, weight_of(problem, pair)};
    });
  };
  const auto for_each_pair = [&](auto visit) {
    for (u32 first = 0; first < (kIsOneBatch ? 1 : pairs); first += kBatch * Threads) {
      if (!kIsOneBatch) load(first);
      unroll<kBatch>([&](auto i) {
        if (experts[i] < Experts) visit(experts[i], rows[i]);
      });
    }
  };

  if (kIsOneBatch) load(0);
  histogram.clear();
  for_each_pair([&](u32 expert, Row) { histogram.take(expert); });
  lds_barrier();
  // Every wave scans, and writes its share of each expert's tiles.
  constexpr u32 kWaves = Threads / kLanes;
  const u32 wave = wave_id<kWaves>();
  const u32 tiles = histogram.scan([&](Tile all, u32 first_tile) {
    if (wave == 0) cursors.counts[all.expert] = all.first;
    for (u32 i = wave; i * BlockM < all.count; i += kWaves)
      sorted.tiles[first_tile + i] = {all.expert, all.first + i * BlockM,
                                      smaller(all.count - i * BlockM, BlockM)};
  });
  for (u32 i = tiles + thread_id(); i < most_tiles(pairs, Experts, BlockM); i += Threads)
    sorted.tiles[i] = {};
  lds_barrier();
  for_each_pair([&](u32 expert, Row row) {
    (kIsOneBatch ? staged : sorted.rows)[cursors.take(expert)] = row;
  });
  if constexpr (kIsOneBatch) {
    lds_barrier();
    for (u32 i = thread_id(); i < cursors.counts[Experts - 1]; i += Threads)
      sorted.rows[i] = staged[i];
  }
}

// With few pairs, a launch for the sort costs more than it does for every workgroup to find its own
// tile. They must agree, so here an expert's pairs keep their order.
template <u32 Pairs, u32 Experts, u32 BlockM, u32 Threads>
class OwnSort {
  static constexpr u32 kLoads = ceil_div(Pairs, Threads), kWaves = Threads / kLanes;

 public:
  MXFP4_BLOCK Tile find(const Problem& problem, u32 number) {
    u32 own[kLoads];
    unroll<kLoads>(
        [&](auto i) { own[i] = expert_of(problem, i * Threads + thread_id(), Experts); });
    histogram_.clear();
    unroll<kLoads>([&](auto i) {
      experts_[i * Threads + thread_id()] = own[i];
      if (own[i] < Experts) histogram_.take(own[i]);
    });
    lds_barrier();

    // One lane has the expert whose tiles include this one.
    Tile found = {};
    u32 skipped = 0;  // of its pairs, which earlier tiles have
    histogram_.scan([&](Tile all, u32 first_tile) {
      if (const u32 before = (number - first_tile) * BlockM; before < all.count)
        found = {all.expert, all.first + before, smaller(all.count - before, BlockM)},
        skipped = before;
    });
    const uint64_t finders = __builtin_amdgcn_ballot_w64(found.count);
    if (!finders) return {};
    const auto from_finder = [&](u32 value) -> u32 {
      return __builtin_amdgcn_readlane(value, __builtin_ctzll(finders));
    };
    found = {from_finder(found.expert), from_finder(found.first), from_finder(found.count)};

    // Each wave lists the tile's pairs for itself, and so needs no further barrier.
    u32 row = -from_finder(skipped);
    unroll<ceil_div(Pairs, kLanes)>([&](auto i) {
      const u32 pair = i * kLanes + lane_id();
      const bool is_ours = experts_[pair] == found.expert;
      const uint64_t ours = __builtin_amdgcn_ballot_w64(is_ours);
      const u32 place = __builtin_amdgcn_mbcnt_hi(ours >> 32, __builtin_amdgcn_mbcnt_lo(ours, row));
      if (is_ours && place < BlockM) pairs_[wave_id<kWaves>()][place] = pair;
      row += __builtin_popcountll(ours);
    });
    wave_barrier();
    return found;
  }

  MXFP4_BLOCK u32 pair_of(u32 row) const { return pairs_[wave_id<kWaves>()][row % BlockM]; }

 private:
  Histogram<Experts, BlockM, Threads> histogram_;
  uint16_t experts_[kLoads * Threads], pairs_[kWaves][BlockM];
};

}  // namespace mxfp4::moe
