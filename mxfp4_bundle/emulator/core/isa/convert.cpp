// Conversions, the scaled FP4 and FP8 ones included.
#include "vector.hpp"

namespace gfx950 {

// A result that depends on MODE.FP16_OVFL.
struct ByMode {
  u32 overflowing, saturated;
};

template <>
struct InLane<ByMode> : InLane<u32> {
  static void put(const LaneArguments& to, int lane, ByMode result) {
    to.result[lane] = to.saturates_overflow ? result.saturated : result.overflowing;
  }
};

namespace {

constexpr u32 kUnscaled = bit_cast<u32>(1.f);

u32 pack(u32 low, u32 high, int width = 16) { return bits(low, 0, width) | high << width; }
u64 pack_floats(f32 low, f32 high) { return bit_cast<u32>(low) | u64{bit_cast<u32>(high)} << 32; }

u32 replace_field(u32 word, int index, int width, u32 value) {
  const u32 mask = bits(~0u, 0, width) << index * width;
  return (word & ~mask) | (value << index * width & mask);
}

// A scale operand counts only through its exponent field, as E8M0.
f64 scale_of(u32 word) { return from_e8m0(bits(word, 23, 8)); }

// Maps [-1, 1], or [0, 1], onto the range of an integer.
template <class Integer>
u32 normalized(f64 value) {
  return saturate<Integer>(
      std::rint(std::clamp(value, -1.0, 1.0) * std::numeric_limits<Integer>::max()));
}

// Comparisons in place of SmallFloat::encode, because quantizers spend their time here.
u32 to_fp4(f32 value, u32 scale) {
  // In two steps, since the whole factor may not be an fp32.
  const u32 exponents = 381 - bits(scale, 23, 8), first = exponents / 2;
  const f32 x =
      std::fabs(value) * bit_cast<f32>(first << 23) * bit_cast<f32>(exponents - first << 23);
  const u32 code = 7 - (x <= 0.25f) - (x < 0.75f) - (x <= 1.25f) - (x < 1.75f) - (x <= 2.5f) -
                   (x < 3.5f) - (x <= 5);
  return code | bit_cast<u32>(value) >> 31 << 3;
}

// Narrows two values into the byte or half of `old` that op_sel chooses.
template <const SmallFloat& kFormat>
auto narrow_pair(f32 low, f32 high, u32 scale, u32 old, u32 byte_or_half) {
  const auto placed = [&](u32 first, u32 second) {
    return replace_field(old, byte_or_half, 2 * kFormat.width(),
                         pack(first, second, kFormat.width()));
  };
  if constexpr (kFormat.width() == 4) {
    return placed(to_fp4(low, scale), to_fp4(high, scale));
  } else {
    const f64 inverse = power_of_two(127 - bits(scale, 23, 8));
    const u32 first = kFormat.encode(low * inverse), second = kFormat.encode(high * inverse);
    const auto saturated = [](f32 value, u32 code) {
      return value != value ? code
                            : std::min(code, (code & kFormat.sign_bit()) | kFormat.largest());
    };
    return ByMode{placed(first, second), placed(saturated(low, first), saturated(high, second))};
  }
}

template <const SmallFloat& kFormat>
void define_scaled(const std::string& name) {
  static constexpr int kWidth = kFormat.width();
  static constexpr bool kIsFp4 = kWidth == 4;
  // FP4 picks a byte with op_sel[3:2]. FP8 picks a half with the bit that follows the sources'.
  valu(
      "v_cvt_scalef32_pk_" + name + "_f32",
      [](f32 a, f32 b, u32 scale, Old<u32> old, OpSel select) {
        return narrow_pair<kFormat>(a, b, scale, old, select >> (kIsFp4 ? 2 : 3));
      },
      0, kPartialWrite);
  valu(
      "v_cvt_scalef32_pk_" + name + "_bf16",
      [](Pair<kBf16> a, u32 scale, Old<u32> old, OpSel select) {
        return narrow_pair<kFormat>(a[0], a[1], scale, old, select >> 2);
      },
      0, kPartialWrite);
  valu(
      "v_cvt_scalef32_pk_" + name + "_f16",
      [](Pair<kFp16> a, u32 scale, Old<u32> old, OpSel select) {
        return narrow_pair<kFormat>(a[0], a[1], scale, old, select >> 2);
      },
      0, kPartialWrite);

  static constexpr auto widen = [](u32 word, u32 scale, u32 pair, int item) {
    return kFormat.decode(word >> (2 * (pair & (kIsFp4 ? 3 : 1)) + item) * kWidth) *
           scale_of(scale);
  };
  valu("v_cvt_scalef32_pk_f32_" + name, [](u32 a, u32 scale, OpSel pair) {
    return pack_floats(widen(a, scale, pair, 0), widen(a, scale, pair, 1));
  });
  valu("v_cvt_scalef32_pk_f16_" + name, [](u32 a, u32 scale, OpSel pair) {
    return pack(kFp16.encode(widen(a, scale, pair, 0)), kFp16.encode(widen(a, scale, pair, 1)));
  });
  valu("v_cvt_scalef32_pk_bf16_" + name, [](u32 a, u32 scale, OpSel pair) {
    return pack(kBf16.encode(widen(a, scale, pair, 0)), kBf16.encode(widen(a, scale, pair, 1)));
  });
}

template <const SmallFloat& kFormat>
void define_eight_bit(const std::string& name) {
  define_scaled<kFormat>(name);
  valu("v_cvt_f32_" + name, [](u32 a) { return kFormat.decode(a); });
  valu("v_cvt_pk_f32_" + name,
       [](u32 a) { return pack_floats(kFormat.decode(a), kFormat.decode(a >> 8)); });
  valu(
      "v_cvt_pk_" + name + "_f32",
      [](f32 a, f32 b, Old<u32> old, OpSel select) {
        return narrow_pair<kFormat>(a, b, kUnscaled, old, select >> 2);
      },
      0, kPartialWrite);
  valu("v_cvt_scalef32_f32_" + name, [](u32 a, u32 scale, OpSel byte) -> f32 {
    return kFormat.decode(a >> 8 * (byte & 3)) * scale_of(scale);
  });
  valu(
      "v_cvt_scalef32_f16_" + name,
      [](u32 a, u32 scale, Old<u32> old, OpSel select) {
        const f64 value = kFormat.decode(a >> 8 * (select & 3)) * scale_of(scale);
        return replace_field(old, select >> 2, 16, kFp16.encode(value));
      },
      0, kPartialWrite);
}

template <class Integer>
void define_normalized(const std::string& type) {
  static constexpr auto norm = normalized<Integer>;
  valu("v_cvt_norm_" + type + "_f16", [](Half a) { return u16(norm(a)); });
  valu("v_cvt_pknorm_" + type + "_f32", [](f32 a, f32 b) { return pack(norm(a), norm(b)); });
  valu(
      "v_cvt_pknorm_" + type + "_f16", [](Half a, Half b) { return pack(norm(a), norm(b)); },
      kHalves);
}

}  // namespace

void define_convert() {
  valu("v_cvt_f32_i32", [](i32 a) { return f32(a); });
  valu("v_cvt_f32_u32", [](u32 a) { return f32(a); });
  valu("v_cvt_f64_i32", [](i32 a) { return f64(a); });
  valu("v_cvt_f64_u32", [](u32 a) { return f64(a); });
  valu("v_cvt_f16_i16", [](i16 a) { return Half(a); });
  valu("v_cvt_f16_u16", [](u16 a) { return Half(a); });
  valu("v_cvt_i32_f32", [](f32 a) { return saturate<i32>(a); });
  valu("v_cvt_u32_f32", [](f32 a) { return saturate<u32>(a); });
  valu("v_cvt_i32_f64", [](f64 a) { return saturate<i32>(a); });
  valu("v_cvt_u32_f64", [](f64 a) { return saturate<u32>(a); });
  valu("v_cvt_i16_f16", [](Half a) { return saturate<i16>(f64{a}); });
  valu("v_cvt_u16_f16", [](Half a) { return saturate<u16>(f64{a}); });
  valu("v_cvt_flr_i32_f32", [](f32 a) { return saturate<i32>(std::floor(a)); });
  valu("v_cvt_rpi_i32_f32", [](f32 a) { return saturate<i32>(std::floor(f64{a} + 0.5)); });
  valu("v_cvt_f32_ubyte0", [](u32 a) { return f32(bits(a, 0, 8)); });
  valu("v_cvt_f32_ubyte1", [](u32 a) { return f32(bits(a, 8, 8)); });
  valu("v_cvt_f32_ubyte2", [](u32 a) { return f32(bits(a, 16, 8)); });
  valu("v_cvt_f32_ubyte3", [](u32 a) { return f32(bits(a, 24, 8)); });

  valu("v_cvt_f64_f32", [](f32 a) { return f64(a); });
  valu("v_cvt_f32_f64", [](f64 a) { return f32(a); });
  valu("v_cvt_f16_f32", [](f32 a) { return Half(a); });
  valu("v_cvt_f32_f16", [](Half a) { return f32(a); });
  valu("v_cvt_f32_bf16", [](u16 a) { return from_bf16(a); }, kHalves);

  valu("v_pack_b32_f16", [](Half a, Half b) { return pack(a.bits, b.bits); }, kHalves);
  valu("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return pack(to_bf16(a), to_bf16(b)); });
  valu("v_cvt_pk_f16_f32",
       [](f32 a, f32 b) { return Pair<kFp16>{pack(kFp16.encode(a), kFp16.encode(b))}; });
  valu("v_cvt_pkrtz_f16_f32", [](f32 a, f32 b) {
    return Pair<kFp16>{pack(kFp16.encode(a, true), kFp16.encode(b, true))};
  });
  valu("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return pack(saturate<i16>(a), saturate<i16>(b)); });
  valu("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); });
  valu("v_cvt_pk_u8_f32", [](f32 a, u32 byte, u32 old) {
    return replace_field(old, byte % 4, 8, saturate<u8>(std::rint(a)));
  });
  valu("v_cvt_off_f32_i4", [](u32 a) { return i32(sign_extended(a, 4)) / 16.f; });
  define_normalized<i16>("i16");
  define_normalized<u16>("u16");

  define_scaled<kFp4>("fp4");
  define_eight_bit<kFp8>("fp8");
  define_eight_bit<kBf8>("bf8");
}

}  // namespace gfx950
