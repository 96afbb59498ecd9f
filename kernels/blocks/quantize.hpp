// bf16 or fp16 to MXFP4, bit for bit as the task's reference for magnitudes below 2^121.
#pragma once

#include "blocks/buffer.hpp"

namespace mxfp4 {

// One lane's part of a block that `Lanes` adjacent lanes share: 1, 2 or 4.
template <int Lanes = 1>
struct RawBlock {
  static_assert(Lanes == 1 || Lanes == 2 || Lanes == 4, "1, 2 or 4 lanes share a block");
  static constexpr int kPieces = 4 / Lanes;
  Words4 pieces[kPieces];  // eight bf16 each

  static MXFP4_BLOCK RawBlock load(const Buffer& a, u32 offset, u32 wave_offset = 0) {
    RawBlock raw;
    unroll<kPieces>([&](auto i) { raw.pieces[i] = a.load<Words4>(offset + 16 * i, wave_offset); });
    return raw;
  }
};

template <int Lanes = 1>
struct Quantized {
  using Values = Vector<u32, 4 / Lanes>;
  Values values;  // eight FP4 in each word
  u32 scale;      // E8M0, in the low byte
};

// Below 2^121, the bits of a bf16 read as an fp16 keep their order. So one three-input fp16
// maximum takes in both halves of a word, signs and all. The compiler does not find this form.
MXFP4_WRAPPER void fold_magnitudes(u32& largest, Words4 words) {
  asm("v_max3_f16 %0, %0, |%1|, |%1| op_sel:[0,0,1,0]\n"
      "v_max3_f16 %0, %0, |%2|, |%2| op_sel:[0,0,1,0]\n"
      "v_max3_f16 %0, %0, |%3|, |%3| op_sel:[0,0,1,0]\n"
      "v_max3_f16 %0, %0, |%4|, |%4| op_sel:[0,0,1,0]"
      : "+&v"(largest)
      : "v"(words[0]), "v"(words[1]), "v"(words[2]), "v"(words[3]));
}

// That maximum drops an infinity or a NaN, which both read as an fp16 NaN. This one keeps them, but
// leaves a result in each half of `largest`.
MXFP4_WRAPPER void fold_halves(u32& largest, Words4 words) {
  asm("v_pk_maximum3_f16 %0, %0, %1, %1 neg_lo:[0,0,1] neg_hi:[0,0,1]\n"
      "v_pk_maximum3_f16 %0, %0, %2, %2 neg_lo:[0,0,1] neg_hi:[0,0,1]\n"
      "v_pk_maximum3_f16 %0, %0, %3, %3 neg_lo:[0,0,1] neg_hi:[0,0,1]\n"
      "v_pk_maximum3_f16 %0, %0, %4, %4 neg_lo:[0,0,1] neg_hi:[0,0,1]"
      : "+&v"(largest)
      : "v"(words[0]), "v"(words[1]), "v"(words[2]), "v"(words[3]));
}

// Unless `AreAdjacent`, the other lanes' parts are left to the caller.
template <bool AreAdjacent = true, int Lanes>
MXFP4_BLOCK u32 largest_magnitude(const RawBlock<Lanes>& raw) {
  // The compiler writes this zero, so it also keeps the register clear of any MFMA in flight.
  u32 largest = 0;
  unroll<RawBlock<Lanes>::kPieces>([&](auto i) {
    kKeepsNonFinite ? fold_halves(largest, raw.pieces[i]) : fold_magnitudes(largest, raw.pieces[i]);
  });
  if (kKeepsNonFinite) largest = __builtin_elementwise_max(largest >> 16, largest & 0xffff);

  // DPP quad permutations: swap with the neighbour, then with the other pair.
  unroll<Lanes / 2 * AreAdjacent>([&](auto i) {
    const u32 other = __builtin_amdgcn_update_dpp(0u, largest, i == 0 ? 0xb1 : 0x4e, 15, 15, true);
    largest = __builtin_elementwise_max(largest, other);
  });
  return largest;
}

// How quantizers differ. The defaults are the GEMM task's.
struct Rounding {
  // Added to the largest bf16, this steps the scale up at 1.75. 0x3f does so past 1.5.
  u32 step_up = 0x20;
  // Set in each pair. With 0x10001 no value is a tie any more, so ties go away from zero.
  u32 tie_bits = 0;
};

// `largest` is the block's largest magnitude.
template <class Float = __bf16, int Lanes>
MXFP4_BLOCK Quantized<Lanes> quantize(const RawBlock<Lanes>& raw, u32 largest, Rounding rounding) {
  constexpr int kPieces = RawBlock<Lanes>::kPieces;
  constexpr bool kIsHalf = std::is_same_v<Float, _Float16>;
  Quantized<Lanes> result;
  if constexpr (kIsHalf)
    largest = __builtin_bit_cast(u32, float(__builtin_bit_cast(Float, uint16_t(largest)))) >> 16;
  // Taking 0x100 divides by 4, FP4's top power of two.
  result.scale = __builtin_elementwise_sub_sat(largest, 0x100u - rounding.step_up) >> 7;
  if (kKeepsNonFinite && largest > 0x7c00) result.scale = 0xff;  // a NaN, for the whole row of C
  const float divisor = __builtin_bit_cast(float, result.scale << 23);

  // Any registers will do, since every byte is about to be replaced. This saves clearing them.
  std::conditional_t<kPieces == 1, u32, typename Quantized<Lanes>::Values> unset;
  asm("" : "=v"(unset) : "v"(raw.pieces[0][0]));
  result.values = unset;
  // Each convert fills one byte, and the chip needs a wait state before the next on that word.
  // Going across the words gives it for free. Where it does not, the compiler adds one, except
  // after byte 0, which therefore comes last.
  unroll<4 * kPieces>([&](auto i) {
    constexpr int kWord = i % kPieces, kByte = (i / kPieces + 1) % 4;
    const auto pair =
        __builtin_bit_cast(Vector<Float, 2>, raw.pieces[kWord][kByte] | rounding.tie_bits);
    const u32 word = result.values[kWord];
    if constexpr (kIsHalf)
      result.values[kWord] = __builtin_amdgcn_cvt_scalef32_pk_fp4_f16(word, pair, divisor, kByte);
    else
      result.values[kWord] = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(word, pair, divisor, kByte);
  });
  return result;
}

template <int Lanes>
MXFP4_BLOCK Quantized<Lanes> quantize(const RawBlock<Lanes>& raw) {
  return quantize(raw, largest_magnitude(raw), {});
}

}  // namespace mxfp4
