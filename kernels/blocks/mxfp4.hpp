// A format in which A is multiplied by MXFP4 weights. This is the usual one, and
// blocks/wide_formats.hpp has two more.
#pragma once

#include "blocks/mfma.hpp"
#include "blocks/quantize.hpp"

namespace mxfp4 {

struct Mxfp4 {
  static constexpr u32 kPieces = 1;  // of 16 bytes, in a block
  static constexpr bool kHasScales = true;

  // In a step of 128 values, which piece of a row is the `i`th of the lanes of `lane_block`.
  static constexpr u32 piece(u32 i, u32 lane_block) { return lane_block; }

  template <class Float = __bf16, int Lanes>
  static MXFP4_BLOCK auto pack(const RawBlock<Lanes>& raw, u32 largest, Rounding rounding) {
    return quantize<Float>(raw, largest, rounding);
  }

  // One step. ByteA and ByteB choose each scale within its register.
  template <int ByteA, int ByteB>
  static MXFP4_WRAPPER void accumulate(Floats4& acc, const Words4* a, u32 a_scale, Words4 b,
                                       u32 b_scale) {
    Mfma<16>::accumulate<ByteA, ByteB>(acc, a[0], a_scale, b, b_scale);
  }
};

}  // namespace mxfp4
