// Vector floating-point arithmetic. Transcendentals are correctly rounded; the hardware's are
// within one unit in the last place of that.
#include <numbers>

#include "vector.hpp"

namespace gfx950 {
namespace {

// The type in which values of T are computed.
template <class T>
using Math = std::conditional_t<std::is_same_v<T, Half>, f64, T>;

template <class T>
T median(T a, T b, T c) {
  if (a != a || b != b || c != c) return float_min(float_min(a, b), c);
  return float_max(float_min(a, b), float_min(float_max(a, b), c));
}

bool is_nan(Half value) { return value.is_nan(); }
bool is_nan(auto value) { return value != value; }

// Unlike float_min, any NaN wins.
template <class T>
T minimum3(T a, T b, T c) {
  return is_nan(a) | is_nan(b) | is_nan(c) ? T(NAN) : float_min(float_min(a, b), c);
}

// The division macro scales its operands away from the ends of the range, by this power of two.
template <class T>
constexpr int kDivisionScale = sizeof(T) == 4 ? 64 : 128;

template <class T>
int biased_exponent(T value) {
  return sizeof(T) == 4 ? bits(bit_cast<u32>(f32(value)), 23, 8)
                        : bits(bit_cast<u64>(f64(value)), 52, 11);
}

// The bit says that the quotient itself is now scaled, and v_div_fmas must undo it.
template <class T>
Carry<T> division_scale(T value, T denominator, T numerator) {
  using Limits = std::numeric_limits<T>;
  const T up = std::ldexp(value, kDivisionScale<T>), down = std::ldexp(value, -kDivisionScale<T>);
  if (denominator == 0 || numerator == 0) return {T(NAN), false};
  const int gap = biased_exponent(numerator) - biased_exponent(denominator);
  const bool tiny_inverse = std::fabs(1 / denominator) < Limits::min();
  const bool tiny_quotient = std::fabs(numerator / denominator) < Limits::min();
  if (gap >= Limits::max_exponent * 3 / 4) return {value == denominator ? up : value, true};
  if (std::fabs(denominator) < Limits::min()) return {up, false};
  if (tiny_inverse && tiny_quotient) return {value == denominator ? down : value, true};
  if (tiny_inverse) return {down, false};
  if (tiny_quotient) return {value == numerator ? up : value, true};
  return {biased_exponent(numerator) <= Limits::digits ? up : value, false};
}

template <class T>
T division_fma(T a, T b, T c, bool scaled) {
  if (!scaled) return std::fma(a, b, c);
  using Wider = std::conditional_t<sizeof(T) == 4, f64, long double>;
  return std::ldexp(std::fma(Wider{a}, Wider{b}, Wider{c}),
                    std::fabs(c) >= 2 ? kDivisionScale<T> : -kDivisionScale<T>);
}

template <class T>
T division_fixup(T quotient, T denominator, T numerator) {
  const T exact = numerator / denominator;
  const bool is_special = !std::isfinite(exact) || exact == 0 || !std::isfinite(quotient);
  return is_special ? exact : std::copysign(quotient, exact);
}

// 53 bits of 2/pi, for the argument reduction of double sine and cosine.
f64 two_over_pi_segment(f64 x, u32 segment) {
  static constexpr u64 kFraction[] = {
      0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
      0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484,
      0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
      0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B,
      0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB};
  const int exponent = biased_exponent(x);
  const int first = 53 * (segment & 31) + std::max(exponent - 1077, 0);
  u64 digits = 0;
  for (int at = first; at < first + 53; ++at)
    digits = digits << 1 | (at < 1201 ? bits(kFraction[at / 64], 63 - at % 64, 1) : 0);
  return std::ldexp(f64(digits), -53 - first + (exponent >= 1968 ? 128 : 0));
}

// The fp32 forms flush denormals whatever the mode says.
template <class T, class F>
void transcendental(const std::string& name, F) {
  valu(
      name,
      [](T a) -> T {
        if constexpr (std::is_same_v<T, f32>)
          return flush_denormal(f32(F{}(flush_denormal(a))));
        else
          return F{}(a);
      },
      0, kTranscendental);
}

f64 turns_to_radians(f64 turns) { return 2 * std::numbers::pi * (turns - std::rint(turns)); }

template <class T>
void define_format(const std::string& f) {
  using M = Math<T>;
  constexpr bool kIsHalf = std::is_same_v<T, Half>;
  using Exponent = std::conditional_t<kIsHalf, i16, i32>;
  const u32 halves = kIsHalf ? kHalves : 0;

  valu_and_packed("add_" + f, [](T a, T b) -> T { return a + b; });
  valu_and_packed("mul_" + f, [](T a, T b) -> T { return a * b; });
  valu_and_packed("min_" + f, [](T a, T b) -> T { return float_min(a, b); });
  valu_and_packed("max_" + f, [](T a, T b) -> T { return float_max(a, b); });
  valu_and_packed(
      "fma_" + f, [](T a, T b, T c) -> T { return std::fma(M{a}, M{b}, M{c}); }, halves);
  valu_and_packed("fmac_" + f,
                  [](T a, T b, Old<T> c) -> T { return std::fma(M{a}, M{b}, M{c.value}); });
  valu_and_packed("minimum3_" + f, [](T a, T b, T c) -> T { return minimum3(a, b, c); });
  valu_and_packed("maximum3_" + f, [](T a, T b, T c) -> T { return -minimum3(-a, -b, -c); });
  valu("v_sub_" + f, [](T a, T b) -> T { return a - b; });
  valu("v_subrev_" + f, [](T a, T b) -> T { return b - a; });
  valu("v_min3_" + f, [](T a, T b, T c) -> T { return float_min(float_min(a, b), c); }, halves);
  valu("v_max3_" + f, [](T a, T b, T c) -> T { return float_max(float_max(a, b), c); }, halves);
  valu("v_med3_" + f, [](T a, T b, T c) -> T { return median<M>(a, b, c); }, halves);

  valu("v_trunc_" + f, [](T a) -> T { return std::trunc(M{a}); });
  valu("v_ceil_" + f, [](T a) -> T { return std::ceil(M{a}); });
  valu("v_floor_" + f, [](T a) -> T { return std::floor(M{a}); });
  valu("v_rndne_" + f, [](T a) -> T { return std::rint(M{a}); });
  valu("v_fract_" + f, [](T a) -> T {
    const M below_one = kIsHalf ? 1 - 0x1p-11 : std::nextafter(M{1}, M{0});
    return std::min<M>(a - std::floor(M{a}), below_one);
  });
  valu("v_ldexp_" + f, [](T a, Exponent n) -> T { return std::ldexp(M{a}, n); });
  valu("v_frexp_mant_" + f, [](T a) -> T {
    int exponent;
    return std::frexp(M{a}, &exponent);
  });
  valu((kIsHalf ? "v_frexp_exp_i16_" : "v_frexp_exp_i32_") + f, [](T a) -> Exponent {
    int exponent = 0;
    if (std::isfinite(M{a})) std::frexp(M{a}, &exponent);
    return exponent;
  });

  transcendental<T>("v_rcp_" + f, [](f64 a) { return 1 / a; });
  transcendental<T>("v_sqrt_" + f, [](f64 a) { return std::sqrt(a); });
  transcendental<T>("v_rsq_" + f, [](f64 a) { return 1 / std::sqrt(a); });
  if constexpr (sizeof(T) < 8) {
    transcendental<T>("v_exp_" + f, [](f64 a) { return std::exp2(a); });
    transcendental<T>("v_log_" + f, [](f64 a) { return std::log2(a); });
    transcendental<T>("v_sin_" + f, [](f64 a) { return std::sin(turns_to_radians(a)); });
    transcendental<T>("v_cos_" + f, [](f64 a) { return std::cos(turns_to_radians(a)); });
  }

  valu("v_div_fixup_" + f, [](T q, T d, T n) -> T { return division_fixup<M>(q, d, n); }, halves);
  if constexpr (!kIsHalf) {
    valu("v_div_scale_" + f, [](T x, T d, T n) { return division_scale(x, d, n); });
    valu(
        "v_div_fmas_" + f, [](T a, T b, T c, bool scaled) { return division_fma(a, b, c, scaled); },
        0, kDivFmas);
  }
}

template <const SmallFloat& kFormat>
void define_dot(const std::string& format) {
  using P = Pair<kFormat>;
  static constexpr auto dot = [](P a, P b, f32 c) -> f32 {
    return f64{a[0]} * b[0] + f64{a[1]} * b[1] + c;
  };
  valu("v_dot2_f32_" + format, [](P a, P b, f32 c) { return dot(a, b, c); }, kDotOfPairs, kDot);
  valu("v_dot2c_f32_" + format, [](P a, P b, Old<f32> c) { return dot(a, b, c); }, 0, kDot);
}

}  // namespace

void define_float() {
  define_format<Half>("f16");
  define_format<f32>("f32");
  define_format<f64>("f64");
  define_dot<kFp16>("f16");
  define_dot<kBf16>("bf16");

  // The constant of these two stands where the text has it, so both read as a * b + c.
  for (const char* name : {"v_fmaak_f32", "v_fmamk_f32"}) {
    valu(name, [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); });
  }
  valu("v_fma_legacy_f16", [](Half a, Half b, Half c) -> Half { return a * b + c; });
  valu("v_fma_mix_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); }, kMixed);
  valu("v_fma_mixlo_f16", [](f32 a, f32 b, f32 c) -> Half { return std::fma(a, b, c); }, kMixed);
  valu(
      "v_fma_mixhi_f16", [](f32 a, f32 b, f32 c) -> Half { return std::fma(a, b, c); },
      kMixed | kHighHalf);
  valu("v_mul_legacy_f32", [](f32 a, f32 b) { return a == 0 || b == 0 ? 0 : a * b; });
  valu("v_trig_preop_f64", [](f64 x, u32 segment) { return two_over_pi_segment(x, segment); });
  transcendental<f32>("v_rcp_iflag_f32", [](f64 a) { return 1 / a; });
}

}  // namespace gfx950
