// Floating-point formats narrower than fp32, and the conversions that saturate.
#pragma once

#include <cmath>
#include <limits>

#include "../machine/types.hpp"

namespace gfx950 {

// 2 to a power within the range of a double.
inline f64 power_of_two(int exponent) { return bit_cast<f64>(u64(exponent + 1023) << 52); }

struct SmallFloat {
  enum Specials { kFinite, kNanOnly, kIeee };

  int exponent_bits;
  int mantissa_bits;
  Specials specials;

  constexpr int width() const { return 1 + exponent_bits + mantissa_bits; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr u32 sign_bit() const { return 1u << (width() - 1); }
  constexpr u32 largest() const {
    return sign_bit() - 1 - (specials == kIeee ? 1 << mantissa_bits : specials == kNanOnly);
  }

  // Neither of these branches, so that loops over lanes vectorize.
  [[gnu::always_inline]] f32 decode(u32 code) const {
    const u32 magnitude = code & (sign_bit() - 1);
    const u32 normal = (magnitude << (23 - mantissa_bits)) + ((127 - bias()) << 23);
    const f32 denormal = i32(magnitude) * f32(power_of_two(1 - bias() - mantissa_bits));
    const u32 finite = magnitude >> mantissa_bits ? normal : bit_cast<u32>(denormal);
    const u32 special = specials == kIeee && magnitude == largest() + 1 ? 0x7F800000 : 0x7FC00000;
    return bit_cast<f32>((magnitude > largest() ? special : finite) | code >> (width() - 1) << 31);
  }

  // Rounds to nearest even, or toward zero. Overflow saturates only where nothing else can say it.
  [[gnu::always_inline]] u32 encode(f64 value, bool toward_zero = false) const {
    const u32 sign = u32(bit_cast<u64>(value) >> 63) << (width() - 1);
    const u32 nan = specials == kIeee ? largest() + 1 + (1 << (mantissa_bits - 1)) : sign_bit() - 1;
    const f64 magnitude = std::fabs(value) < 0x1p200 ? std::fabs(value) : 0x1p200;
    const int exponent = std::max(int(bit_cast<u64>(magnitude) >> 52) - 1023, 1 - bias());
    const f64 steps = magnitude * power_of_two(mantissa_bits - exponent);
    const u32 code =
        ((exponent + bias() - 1) << mantissa_bits) + i32(toward_zero ? steps : std::rint(steps));
    const bool saturates = specials == kFinite || (toward_zero && !std::isinf(value));
    return sign | (value != value ? nan : std::min(code, largest() + !saturates));
  }
};

constexpr SmallFloat kFp16{5, 10, SmallFloat::kIeee};
constexpr SmallFloat kBf16{8, 7, SmallFloat::kIeee};
constexpr SmallFloat kFp8{4, 3, SmallFloat::kNanOnly};
constexpr SmallFloat kBf8{5, 2, SmallFloat::kIeee};
constexpr SmallFloat kFp6{2, 3, SmallFloat::kFinite};
constexpr SmallFloat kBf6{3, 2, SmallFloat::kFinite};
constexpr SmallFloat kFp4{2, 1, SmallFloat::kFinite};

// fp16 computes as a double, which is wide enough that the result rounds once.
struct Half {
  Half() = default;
  [[gnu::always_inline]] Half(f64 value) : bits(kFp16.encode(value)) {}
  [[gnu::always_inline]] operator f64() const { return kFp16.decode(bits); }
  Half operator-() const { return bit_cast<Half>(u16(bits ^ 0x8000)); }
  bool is_nan() const { return (bits & 0x7FFF) > 0x7C00; }
  u16 bits;
};

inline f32 from_bf16(u32 code) { return bit_cast<f32>(code << 16); }

// Two fp16 or two bf16 values in one register.
template <const SmallFloat& kFormat>
struct Pair {
  f32 operator[](int half) const {
    return &kFormat == &kBf16 ? from_bf16(word >> 16 * half) : kFormat.decode(word >> 16 * half);
  }
  u32 word;
};

inline f64 from_e8m0(u32 exponent) { return exponent == 255 ? NAN : power_of_two(exponent - 127); }

inline u32 to_bf16(f32 value) {
  const u32 word = bit_cast<u32>(value);
  return std::isnan(value) ? word >> 16 | 0x40 : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
}

inline u32 flush_denormal(u32 word) { return word & 0x7F800000 ? word : word & 0x80000000; }
inline f32 flush_denormal(f32 value) { return bit_cast<f32>(flush_denormal(bit_cast<u32>(value))); }

// Truncates toward zero and saturates. NaN gives 0.
template <class Integer, class T>
Integer saturate(T value) {
  using Limits = std::numeric_limits<Integer>;
  if (value != value) return 0;
  return value <= T(Limits::min())   ? Limits::min()
         : value >= T(Limits::max()) ? Limits::max()
                                     : Integer(value);
}

// IEEE mode: a signalling NaN wins, a quiet one loses, and -0 is below +0.
template <class T>
T float_min(T a, T b) {
  constexpr int kQuietBit = std::numeric_limits<T>::digits - 2;
  using Word = std::conditional_t<sizeof(T) == 4, u32, u64>;
  if (a != a) return bit_cast<Word>(a) >> kQuietBit & 1 ? b : a + a;
  if (b != b) return bit_cast<Word>(b) >> kQuietBit & 1 ? a : b + b;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

// By the bits, which is far quicker, and quantizers spend their time here. Any NaN comes out quiet.
template <>
inline Half float_min(Half a, Half b) {
  const auto rank = [](i32 bits) { return bits & 0x8000 ? 0x7FFF - bits : bits; };
  const u32 x = a.bits, y = b.bits, least = rank(x) < rank(y) ? x : y;
  const u32 chosen = a.is_nan() ? y : b.is_nan() ? x : least;
  return bit_cast<Half>(u16((chosen & 0x7FFF) > 0x7C00 ? (chosen & 0x8000) | 0x7E00 : chosen));
}

template <class T>
T float_max(T a, T b) {
  return -float_min<T>(-a, -b);
}

template <class T>
T sign_extended(T value, int width) {
  const int unused = 8 * sizeof(T) - width;
  return std::make_signed_t<T>(value << unused) >> unused;
}

template <class T>
T reversed_bits(T value) {
  return __builtin_bitreverse64(value) >> (64 - 8 * sizeof(T));
}

// The hardware's bit searches give -1 when there is nothing to find.
template <class T>
u32 leading_zeros(T value) {
  return value ? std::countl_zero(value) : -1;
}

template <class T>
u32 trailing_zeros(T value) {
  return value ? std::countr_zero(value) : -1;
}

}  // namespace gfx950
