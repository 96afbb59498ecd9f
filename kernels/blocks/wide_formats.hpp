// A as MXFP8 or as bf16. blocks/mxfp4.hpp says what a format has.
#pragma once

#include "blocks/mxfp4.hpp"

namespace mxfp4 {

template <int Words>
struct Packed {
  Vector<u32, Words> values;
  u32 scale;
};

// E4M3 values. The scale is the least power of two under which the block fits.
struct Mxfp8 {
  static constexpr u32 kPieces = 2;
  static constexpr bool kHasScales = true;

  static constexpr u32 piece(u32 i, u32 lane_block) { return 4 * i + lane_block; }

  template <class = __bf16, int Lanes>
  static MXFP4_BLOCK Packed<8 / Lanes> pack(const RawBlock<Lanes>& raw, u32 largest, Rounding) {
    // The largest E4M3 is 1.75 times 2^8.
    Packed<8 / Lanes> result{{}, __builtin_elementwise_sub_sat(largest, (8u << 7) - 0x1f) >> 7};
    if (kKeepsNonFinite && largest > 0x7c00) result.scale = 0xff;
    const float divisor = __builtin_bit_cast(float, result.scale << 23);
    unroll<8 / Lanes>([&](auto word) {
      Vector<short, 2> halves = {};
      unroll<2>([&](auto i) {
        // The upper half comes first, since the compiler leaves no wait state after the lower.
        constexpr int kPair = 2 * decltype(word)::value + 1 - i;
        const u32 pair = raw.pieces[kPair / 4][kPair % 4];
        halves = __builtin_amdgcn_cvt_scalef32_pk_fp8_bf16(
            halves, __builtin_bit_cast(Vector<__bf16, 2>, pair), divisor, kPair % 2);
      });
      result.values[int(word)] = __builtin_bit_cast(u32, halves);
    });
    return result;
  }

  template <int ByteA, int ByteB>
  static MXFP4_WRAPPER void accumulate(Floats4& acc, const Words4* a, u32 a_scale, Words4 b,
                                       u32 b_scale) {
    using Operand = Vector<int, 8>;
    constexpr int kFp4 = 4, kE4m3 = 0;
    acc = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
        Operand(__builtin_shufflevector(b, Words4{}, 0, 1, 2, 3, 4, 5, 6, 7)),
        Operand(__builtin_shufflevector(a[0], a[1], 0, 1, 2, 3, 4, 5, 6, 7)), acc, kFp4, kE4m3,
        ByteB, b_scale, ByteA, a_scale);
  }
};

// Not quantized. The weights are widened, and a step takes four bf16 MFMAs.
struct Bf16 {
  static constexpr u32 kPieces = 4;
  static constexpr bool kHasScales = false;

  static constexpr u32 piece(u32 i, u32 lane_block) { return 4 * lane_block + i; }

  template <class = __bf16>
  static MXFP4_BLOCK Packed<4> pack(const RawBlock<4>& raw, u32, Rounding) {
    return {raw.pieces[0], 0};
  }

  // Eight FP4 values, times the scale in the low byte.
  static MXFP4_WRAPPER Words4 widen(u32 word, u32 scale) {
    Words4 pairs;
    unroll<4>([&](auto i) {
      pairs[int(i)] =
          __builtin_bit_cast(u32, __builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(
                                      word, __builtin_bit_cast(float, scale << 23), int(i)));
    });
    return pairs;
  }

  template <int, int ByteB>
  static MXFP4_WRAPPER void accumulate(Floats4& acc, const Words4* a, u32, Words4 b, u32 b_scale) {
    using Operand = Vector<__bf16, 8>;
    unroll<4>([&](auto i) {
      acc = __builtin_amdgcn_mfma_f32_16x16x32_bf16(
          __builtin_bit_cast(Operand, widen(b[int(i)], b_scale >> 8 * ByteB)),
          __builtin_bit_cast(Operand, a[i]), acc, 0, 0, 0);
    });
  }
};

}  // namespace mxfp4
