// The ways in which the core brings A into LDS, and B into registers.
//
// A loader of A has two moves for each chunk: `issue` starts its loads, a part in each step, and
// `commit` waits for them and leaves the chunk in an LDS buffer. `Slot` says which registers hold
// it meanwhile.
#pragma once

#include "blocks/layout.hpp"
#include "blocks/mfma.hpp"
#include "core/k_iterator.hpp"

namespace mxfp4::core {

using Op = Mfma<16>;
constexpr u32 kGroupSteps = kGroupBlocks / Op::kBlocks, kLdsBytes = 160 * 1024;

// One group of A, with its scales shuffled as B's are. A row's pieces stand in the order in which
// the lanes read them, by step, then by `i` of the format, then by block.
template <u32 BlockM, class Format>
struct GroupOfA {
  static constexpr u32 kRowPieces = kGroupBlocks * Format::kPieces,
                       kStepPieces = kRowPieces / kGroupSteps;
  Words4 values[BlockM][kRowPieces];
  u32 scales[ceil_div(BlockM, 32)][kLanes];

  // This spreads 16 rows' reads of one position over all the banks. It is its own inverse.
  static MXFP4_BLOCK u32 swizzled(u32 row, u32 position) {
    return position ^ (kRowPieces == 8 ? row / 2 % 8 : row % 16);
  }

  // Which of the group's pieces belongs at a position.
  static MXFP4_BLOCK u32 piece_at(u32 position) {
    const u32 within = position % kStepPieces;
    return position - within + Format::piece(within / Op::kBlocks, within % Op::kBlocks);
  }

  // In two terms, so that the compiler sees one address and a constant.
  MXFP4_BLOCK uint8_t& scale(u32 top, u32 row, u32 block) {
    return (reinterpret_cast<uint8_t*>(scales) +
            scale_offset(row, block, 256))[scale_offset(top, 0, 256)];
  }
};

// Where a thread's loads start, in each of its passes down a tile. Rows that follow one another
// take one register between them. A row that A lacks lies past its end, or is never stored.
template <u32 Passes, u32 PassRows, bool Gathers>
class RowStarts {
 public:
  // `within(pass)` is the offset within the row.
  template <class Tile, class Within>
  MXFP4_BLOCK RowStarts(const Tile& tile, u32 first_row, u32 row_bytes, Within within)
      : pass_bytes_(Gathers ? 0 : PassRows * row_bytes) {
    constexpr u32 kStarts = Gathers ? Passes : 1;
    u32 rows[kStarts];  // which may be loads, so all come before any use
    unroll<kStarts>([&](auto i) { rows[i] = tile.row_of_a(first_row + i * PassRows); });
    unroll<kStarts>([&](auto i) {
      starts_[i] = Gathers && rows[i] == kNowhere ? kNowhere : rows[i] * row_bytes + within(i);
      asm("" : "+v"(starts_[i]));  // or it keeps both halves of a 64-bit product
    });
  }

  MXFP4_BLOCK u32 of_lane(u32 pass) const { return starts_[Gathers ? pass : 0]; }
  MXFP4_BLOCK u32 of_wave(u32 pass) const { return pass * pass_bytes_; }

 private:
  const u32 pass_bytes_;
  u32 starts_[Gathers ? Passes : 1];
};

// Floats, which go through registers and are quantized on the way.
template <class T, class Pipeline, class Tile>
class FusedA {
  using Format = typename Pipeline::Format;
  static constexpr u32 kThreads = T::kWavesN * kLanes;  // that share a group
  static constexpr u32 kBlockLanes = T::kBlockM * kGroupBlocks * 2 >= kThreads ? 2 : 4;
  static constexpr u32 kRowThreads = kGroupBlocks * kBlockLanes, kPassRows = kThreads / kRowThreads;
  static constexpr u32 kPasses = T::kBlockM / kPassRows;
  static_assert(T::kBlockM % kPassRows == 0, "each thread must get a whole part of A: more rows");

 public:
  using Group = GroupOfA<T::kBlockM, Format>;
  // A tall tile has no registers to spare.
  static constexpr u32 kAhead = T::kBlockM > 64 ? 1 : Pipeline::kStages, kBuffers = 2;

  MXFP4_BLOCK FusedA(const MatrixA& a, const Tile& tile)
      : a_(a),
        values_(a.value_buffer(2 * T::K)),
        k_(tile.coord),
        row_(thread_id() % kThreads / kRowThreads),
        part_(thread_id() % kRowThreads),
        starts_(tile, row_, a.row_bytes, [&](u32) { return part_ * (2 * kBlock / kBlockLanes); }) {}

  template <int Slot, int Step>
  MXFP4_BLOCK void issue(u32 chunk, Group&) {
    unroll<(Step == 0 ? kPasses : 0)>([&](auto i) {
      raw_[Slot][i] = RawBlock<kBlockLanes>::load(
          values_, starts_.of_lane(i) | k_.mask(chunk, part_ / kBlockLanes),
          starts_.of_wave(i) + k_.offset(chunk, 2 * kBlock * kGroupBlocks));
    });
  }

  template <int Slot>
  MXFP4_BLOCK void commit(Group& to) const {
    a_.with_quantizer<Format>([&](auto quantizer) {
      unroll<kPasses>([&](auto i) {
        constexpr u32 kPieceParts = kBlockLanes / Format::kPieces;
        const u32 row = row_ + i * kPassRows;
        auto packed = quantizer(raw_[Slot][i]);
        Words4* piece = &to.values[row][to.swizzled(row, part_ / kPieceParts)];
        reinterpret_cast<decltype(packed.values)*>(piece)[part_ % kPieceParts] = packed.values;
        to.scale(i * kPassRows, row_, part_ / kBlockLanes) = packed.scale;
      });
    });
  }

 private:
  const MatrixA& a_;
  const Buffer values_;
  const KIterator<T, Pipeline::kStagger> k_;
  const u32 row_, part_;
  const RowStarts<kPasses, kPassRows, Tile::kGathers> starts_;
  RawBlock<kBlockLanes> raw_[Pipeline::kStages][kPasses];
};

// Values that are in their format already, and go straight to LDS. Only their scales pass through
// registers, a byte at a time, so that they can have any layout.
template <class T, class Pipeline, class Tile>
class PackedA {
  using Format = typename Pipeline::Format;
  static constexpr u32 kRowPieces = kGroupBlocks * Format::kPieces;
  // A pass of all the threads covers so many rows of values, or of scales.
  static constexpr u32 kValueRows = T::kWavesN * kLanes / kRowPieces,
                       kScaleRows = kValueRows * Format::kPieces;
  static constexpr u32 kValuePasses = ceil_div(T::kBlockM, kValueRows);
  static constexpr u32 kScalePasses = Format::kHasScales ? ceil_div(T::kBlockM, kScaleRows) : 1;

 public:
  using Group = GroupOfA<round_up(T::kBlockM, kScaleRows), Format>;
  // It leaves room for eight waves on a CU, and for a scheduler that sorts.
  static constexpr u32 kRoom = kLdsBytes / ceil_div(8, T::kWaves) - Tile::kGathers * 12 * 1024;
  static constexpr u32 kFitting = kRoom / (T::kWavesK * sizeof(Group));
  static constexpr u32 kBuffers = kFitting < 2 ? 2 : smaller(Pipeline::kStages + 1, kFitting);
  static constexpr u32 kAhead = kBuffers - 1;

  MXFP4_BLOCK PackedA(const MatrixA& a, const Tile& tile)
      : values_(a.value_buffer(T::K / 2 * Format::kPieces)),
        scales_(Format::kHasScales ? a.scale_buffer(T::K) : Buffer(nullptr, 0)),
        k_(tile.coord),
        scale_group_bytes_(a.scale_group_bytes),
        wave_(tile.coord.wave_n),
        value_starts_(tile, row_of(kRowPieces), a.row_bytes,
                      [&](u32 pass) { return 16 * own_piece(pass); }),
        scale_starts_(tile, row_of(kGroupBlocks), a.scale_row_bytes,
                      [&](u32) { return own_block() * a.scale_block_bytes; }) {}

  template <int Slot, int Step>
  MXFP4_BLOCK void issue(u32 chunk, Group& to) {
    unroll<(Step == 0 ? kValuePasses : 0)>([&](auto i) {
      values_.load_to_lds(to.values[i * kValueRows] + wave_ * kLanes,
                          value_starts_.of_lane(i) | k_.mask(chunk, own_piece(i) / Format::kPieces),
                          value_starts_.of_wave(i) + k_.offset(chunk, 16 * kRowPieces));
    });
    unroll<(Step == 1 ? kScalePasses : 0)>([&](auto i) {
      scales_of_[Slot][i] =
          scales_.load<uint8_t>(scale_starts_.of_lane(i) | k_.mask(chunk, own_block()),
                                scale_starts_.of_wave(i) + k_.offset(chunk, scale_group_bytes_));
    });
  }

  // Loads return in order, so the wait for the scales covers the values too. A format with no
  // scales loads an empty one for that purpose.
  template <int Slot>
  MXFP4_BLOCK void commit(Group& to) const {
    unroll<kScalePasses>([&](auto i) {
      to.scale(i * kScaleRows, row_of(kGroupBlocks), own_block()) = scales_of_[Slot][i];
      if (!Format::kHasScales) asm volatile("" ::"v"(u32(scales_of_[Slot][i])) : "memory");
    });
  }

 private:
  MXFP4_BLOCK u32 row_of(u32 row_threads) const {
    return wave_ * (kLanes / row_threads) + lane_id() / row_threads;
  }
  static MXFP4_BLOCK u32 own_block() { return lane_id() % kGroupBlocks; }
  // A lane's 16 bytes land beside its neighbour's, so it loads the piece that belongs there.
  MXFP4_BLOCK u32 own_piece(u32 pass) const {
    return Group::piece_at(
        Group::swizzled(row_of(kRowPieces) + pass * kValueRows % 16, lane_id() % kRowPieces));
  }

  const Buffer values_, scales_;
  const KIterator<T, Pipeline::kStagger> k_;
  const u32 scale_group_bytes_, wave_;
  const RowStarts<kValuePasses, kValueRows, Tile::kGathers || kValueRows % 16 != 0> value_starts_;
  const RowStarts<kScalePasses, kScaleRows, Tile::kGathers> scale_starts_;
  uint8_t scales_of_[Pipeline::kStages][kScalePasses];
};

// A wave's columns of B. They are shuffled for the MFMA, so they go straight into its registers.
template <class T, class Pipeline>
class DirectB {
  static_assert(T::kMfmasN % 2 == 0, "a wave's columns must be a multiple of 32");
  static constexpr u32 kPairs = T::kMfmasN / 2;  // of MFMAs, whose scales share a dword

 public:
  Words4 values[Pipeline::kStages][kGroupSteps][T::kMfmasN];
  u32 scales[Pipeline::kStages][kPairs];

  template <class Tile>
  MXFP4_BLOCK explicit DirectB(const Tile& tile)
      : values_(tile.b, T::N * (T::K / 2)),
        scales_(tile.b_scale, T::N * scale_columns(T::K)),
        k_(tile.coord) {
    unroll<kPairs>([&](auto pair) { columns_[pair] = tile.column(pair); });
  }

  // A group's scales go with its last step, since both steps use them.
  template <int Slot, int Step>
  MXFP4_BLOCK void issue(u32 chunk) {
    const u32 lane = 16 * lane_id() | k_.mask(chunk, Step * Op::kBlocks + Op::lane_block());
    if constexpr (Step == kGroupSteps - 1)
      unroll<kPairs>([&](auto pair) {
        scales[Slot][pair] = scales_.load<u32, Pipeline::kCacheB>(
            4 * lane_id(), columns_[pair] * scale_columns(T::K) + k_.offset(chunk, 256));
      });
    unroll<T::kMfmasN>([&](auto n) {
      const u32 start = (columns_[n / 2] + n % 2 * 16) * (T::K / 2) + Step * Op::kBlocks * 256;
      values[Slot][Step][n] = values_.load<Words4, Pipeline::kCacheB>(
          lane, start + k_.offset(chunk, 256 * kGroupBlocks));
    });
  }

  // Past the end of K the values are zeros, but the scales are padding and may be NaN.
  template <int Slot>
  MXFP4_BLOCK void clear_padding(u32 chunk) {
    if constexpr (KIterator<T, Pipeline::kStagger>::kIsRagged) {
      const u32 real = (k_.mask(chunk, Op::lane_block()) ? 0 : 0xffff) |
                       (k_.mask(chunk, Op::lane_block() + Op::kBlocks) ? 0 : 0xffff0000);
      unroll<kPairs>([&](auto pair) { scales[Slot][pair] &= real; });
    }
  }

 private:
  const Buffer values_, scales_;
  const KIterator<T, Pipeline::kStagger> k_;
  u32 columns_[kPairs];
};

}  // namespace mxfp4::core
