// The ways in which the core brings A into LDS, and B into registers.
//
// A loader of A has two moves for each chunk: `issue` starts its loads, and `commit` waits for them
// and leaves the chunk in an LDS buffer. `Slot` says which registers hold it meanwhile.
#pragma once

#include "blocks/layout.hpp"
#include "blocks/mfma.hpp"
#include "core/k_iterator.hpp"

namespace mxfp4::core {

using Op = Mfma<16>;
constexpr u32 kGroupSteps = kGroupBlocks / Op::kBlocks, kLdsBytes = 160 * 1024;
constexpr u32 kNoRow = ~0u;  // what a scheduler gives for a row of its tile that A lacks

// One group of quantized A, with its scales shuffled as B's are.
template <u32 Rows>
struct GroupOfA {
  Words4 values[Rows][kGroupBlocks];
  u32 scales[ceil_div(Rows, 32)][kLanes];

  // Where a row keeps a block. This spreads 16 rows' reads of one block over all the banks.
  static MXFP4_BLOCK u32 swizzled(u32 row, u32 block) { return block ^ row / 2 % kGroupBlocks; }

  // In two terms, so that the compiler sees one address and a constant.
  MXFP4_BLOCK uint8_t& scale(u32 top, u32 row, u32 block) {
    return (reinterpret_cast<uint8_t*>(scales) +
            scale_offset(row, block, 256))[scale_offset(top, 0, 256)];
  }
};

// Floats, which go through registers and are quantized on the way.
template <class T, int Stages>
class FusedA {
  static constexpr u32 kThreads = T::kWavesN * kLanes;  // that share a group
  static constexpr u32 kBlockLanes = T::kRows * kGroupBlocks * 2 >= kThreads ? 2 : 4;
  static constexpr u32 kRowThreads = kGroupBlocks * kBlockLanes, kPassRows = kThreads / kRowThreads;
  static constexpr u32 kPasses = T::kRows / kPassRows;
  static_assert(T::kRows % kPassRows == 0, "each thread must get a whole part of A: more rows");

 public:
  using Group = GroupOfA<T::kRows>;
  // A tall tile has no registers to spare.
  static constexpr u32 kAhead = T::kRows > 64 ? 1 : Stages, kBuffers = 2;

  template <class Tile>
  MXFP4_BLOCK FusedA(const MatrixA& a, const Tile& tile)
      : a_(a),
        values_(a.value_buffer(2 * T::K)),
        k_(tile.place),
        row_(thread_id() % kThreads / kRowThreads),
        part_(thread_id() % kRowThreads) {
    unroll<kPasses>([&](auto i) {
      const u32 row = tile.row_of_a(row_ + i * kPassRows);
      starts_[i] = row < a.rows ? row * a.row_bytes + part_ * (2 * kBlock / kBlockLanes) : kNowhere;
    });
  }

  template <int Slot>
  MXFP4_BLOCK void issue(u32 chunk, Group&) {
    unroll<kPasses>([&](auto i) {
      raw_[Slot][i] =
          RawBlock<kBlockLanes>::load(values_, starts_[i] | k_.mask(chunk, part_ / kBlockLanes),
                                      k_.offset(chunk, 2 * kBlock * kGroupBlocks));
    });
  }

  template <int Slot>
  MXFP4_BLOCK void commit(Group& to) const {
    using Part = typename Quantized<kBlockLanes>::Values;
    a_.with_quantizer([&](auto quantizer) {
      unroll<kPasses>([&](auto i) {
        const u32 row = row_ + i * kPassRows, block = part_ / kBlockLanes;
        const auto quantized = quantizer(raw_[Slot][i]);
        reinterpret_cast<Part*>(&to.values[row][to.swizzled(row, block)])[part_ % kBlockLanes] =
            quantized.values;
        to.scale(i * kPassRows, row_, block) = quantized.scale;
      });
    });
  }

 private:
  const MatrixA& a_;
  const Buffer values_;
  const KIterator<T> k_;
  const u32 row_, part_;
  u32 starts_[kPasses];
  RawBlock<kBlockLanes> raw_[Stages][kPasses];
};

// FP4 values, which go straight to LDS. Only their scales pass through registers, a byte at a time,
// so that they can have any layout.
template <class T, int Stages>
class QuantizedA {
  static constexpr u32 kPassRows = T::kWavesN * kLanes / kGroupBlocks;
  static constexpr u32 kPasses = ceil_div(T::kRows, kPassRows);

 public:
  using Group = GroupOfA<kPasses * kPassRows>;
  static constexpr u32 kBuffers = smaller(Stages + 1, kLdsBytes / (T::kWavesK * sizeof(Group)));
  static constexpr u32 kAhead = kBuffers - 1;

  template <class Tile>
  MXFP4_BLOCK QuantizedA(const MatrixA& a, const Tile& tile)
      : values_(a.value_buffer(T::K / 2)),
        scales_(a.scale_buffer(T::K)),
        k_(tile.place),
        scale_group_bytes_(a.scale_group_bytes),
        wave_row_(tile.place.wave_n * kLanes / kGroupBlocks) {
    unroll<kPasses>([&](auto i) {
      const u32 row =
          T::kRows % kPassRows == 0 || own_row(i) < T::kRows ? tile.row_of_a(own_row(i)) : kNoRow;
      value_starts_[i] = row < a.rows ? row * a.row_bytes + 16 * own_block(i) : kNowhere;
      scale_starts_[i] = row < a.rows ? a.scale_at(row, lane_id() % kGroupBlocks) : kNowhere;
    });
  }

  template <int Slot>
  MXFP4_BLOCK void issue(u32 chunk, Group& to) {
    unroll<kPasses>([&](auto i) {
      values_.load_to_lds(to.values[wave_row_ + i * kPassRows],
                          value_starts_[i] | k_.mask(chunk, own_block(i)),
                          k_.offset(chunk, 16 * kGroupBlocks));
    });
    unroll<kPasses>([&](auto i) {
      scales_of_[Slot][i] =
          scales_.load<uint8_t>(scale_starts_[i] | k_.mask(chunk, lane_id() % kGroupBlocks),
                                k_.offset(chunk, scale_group_bytes_));
    });
  }

  // Loads return in order, so the wait for the scales covers the values too.
  template <int Slot>
  MXFP4_BLOCK void commit(Group& to) const {
    unroll<kPasses>([&](auto i) {
      to.scale(i * kPassRows, own_row(0), lane_id() % kGroupBlocks) = scales_of_[Slot][i];
    });
  }

 private:
  // A lane's 16 bytes land beside its neighbour's, so it loads the block that belongs there.
  MXFP4_BLOCK u32 own_row(u32 pass) const {
    return wave_row_ + lane_id() / kGroupBlocks + pass * kPassRows;
  }
  MXFP4_BLOCK u32 own_block(u32 pass) const {
    return Group::swizzled(own_row(kPassRows % 16 ? pass : 0), lane_id() % kGroupBlocks);
  }

  const Buffer values_, scales_;
  const KIterator<T> k_;
  const u32 scale_group_bytes_, wave_row_;
  u32 value_starts_[kPasses], scale_starts_[kPasses];
  uint8_t scales_of_[Stages][kPasses];
};

// A wave's columns of B. They are shuffled for the MFMA, so they go straight into its registers.
template <class T, int Stages, Scope Cache>
class DirectB {
  static_assert(T::kMfmasN % 2 == 0, "a wave's columns must be a multiple of 32");
  static constexpr u32 kPairs = T::kMfmasN / 2;  // of MFMAs, whose scales share a dword

 public:
  Words4 values[Stages][kGroupSteps][T::kMfmasN];
  u32 scales[Stages][kPairs];

  template <class Tile>
  MXFP4_BLOCK explicit DirectB(const Tile& tile)
      : values_(tile.b, T::N * (T::K / 2)),
        scales_(tile.b_scale, T::N * scale_columns(T::K)),
        k_(tile.place) {
    unroll<kPairs>([&](auto pair) { columns_[pair] = tile.column(pair); });
  }

  // A group's scales go with its last step, since both steps use them.
  template <int Slot, int Step>
  MXFP4_BLOCK void issue(u32 chunk) {
    const u32 lane = 16 * lane_id() | k_.mask(chunk, Step * Op::kBlocks + Op::lane_block());
    if constexpr (Step == kGroupSteps - 1)
      unroll<kPairs>([&](auto pair) {
        scales[Slot][pair] = scales_.load<u32, Cache>(
            4 * lane_id(), columns_[pair] * scale_columns(T::K) + k_.offset(chunk, 256));
      });
    unroll<T::kMfmasN>([&](auto n) {
      const u32 start = (columns_[n / 2] + n % 2 * 16) * (T::K / 2);
      values[Slot][Step][n] = values_.load<Words4, Cache>(
          lane + Step * Op::kBlocks * 256, start + k_.offset(chunk, 256 * kGroupBlocks));
    });
  }

  // Past the end of K the values are zeros, but the scales are padding and may be NaN.
  template <int Slot>
  MXFP4_BLOCK void clear_padding(u32 chunk) {
    if constexpr (KIterator<T>::kIsRagged) {
      const u32 real = (k_.mask(chunk, Op::lane_block()) ? 0 : 0xffff) |
                       (k_.mask(chunk, Op::lane_block() + Op::kBlocks) ? 0 : 0xffff0000);
      unroll<kPairs>([&](auto pair) { scales[Slot][pair] &= real; });
    }
  }

 private:
  const Buffer values_, scales_;
  const KIterator<T> k_;
  u32 columns_[kPairs];
};

}  // namespace mxfp4::core
