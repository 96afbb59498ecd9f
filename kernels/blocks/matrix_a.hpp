// A as a kernel finds it: bf16, fp16 or already quantized, with any strides.
#pragma once

#include "blocks/mxfp4.hpp"

namespace mxfp4 {

// A group is 256 values of K: eight blocks, whose scales for 32 rows fill one dword of each lane.
constexpr u32 kGroupBlocks = 8;

struct MatrixA {
  const void* values;
  u32 rows, row_bytes;
  const uint8_t* scales = nullptr;  // unless the values are floats
  u32 scale_row_bytes = 0, scale_block_bytes = 0, scale_group_bytes = 0;
  bool is_half = false;
  Rounding rounding = {};

  // The caller's.
  static constexpr MatrixA of(const Problem& p, u32 k) {
#ifdef MXFP4_QUEUE
    if (p.a_row_bytes)
      return {p.a,
              u32(p.m),
              p.a_row_bytes,
              p.a_scale,
              p.a_scale_row_bytes,
              p.a_scale_block_bytes,
              kGroupBlocks * p.a_scale_block_bytes,
              p.a_is_half};
#endif
    return {p.a, u32(p.m), 2 * k};
  }

  // Ours, in a workspace: row-major values, and then each group's scales, row by row.
  // `pieces` is the format's.
  static constexpr u32 scales_start(u32 rows, u32 k, u32 pieces = 1) {
    return round_up(rows * (k / 2 * pieces), 256);
  }
  static constexpr u32 bytes(u32 rows, u32 k, u32 pieces = 1) {
    return scales_start(rows, k, pieces) + round_up(rows, 32) * round_up(k / kBlock, kGroupBlocks);
  }
  static constexpr MatrixA quantized_in(const void* workspace, u32 rows, u32 k, u32 pieces = 1) {
    const uint8_t* scales = static_cast<const uint8_t*>(workspace) + scales_start(rows, k, pieces);
    return {workspace, rows, k / 2 * pieces, scales, kGroupBlocks, 1, kGroupBlocks * rows};
  }

  constexpr u32 scale_at(u32 row, u32 block) const {
    return row * scale_row_bytes + block % kGroupBlocks * scale_block_bytes +
           block / kGroupBlocks * scale_group_bytes;
  }

  // Each ends with the last row, which may be shorter than the stride.
  MXFP4_BLOCK Buffer value_buffer(u32 bytes_in_row) const {
    return Buffer(values, (rows - 1) * row_bytes + bytes_in_row);
  }
  MXFP4_BLOCK Buffer scale_buffer(u32 k) const {
    return Buffer(scales, scale_at(rows - 1, k / kBlock - 1) + 1);
  }

  // Calls `use` with a function that quantizes a block of its floats.
  template <class Format, class Use>
  MXFP4_BLOCK void with_quantizer(Use use) const {
    if (kIsLibrary && is_half)
      use([&](const auto& raw) {
        return Format::template pack<_Float16>(raw, largest_magnitude(raw), rounding);
      });
    else
      use([&](const auto& raw) { return Format::pack(raw, largest_magnitude(raw), rounding); });
  }
};

}  // namespace mxfp4
