// HIP's older bfloat16 type. It rounds with integer arithmetic, as AMD's does.
#pragma once

#include <hip/amd_detail/qualifiers.h>

struct hip_bfloat16 {
  enum truncate_t { truncate };

  unsigned short data;

  hip_bfloat16() = default;
  MXB_BOTH explicit hip_bfloat16(float number) : data(upper_half(number, true)) {}
  MXB_BOTH explicit hip_bfloat16(float number, truncate_t) : data(upper_half(number, false)) {}
  MXB_BOTH operator float() const { return __builtin_bit_cast(float, unsigned(data) << 16); }
  MXB_BOTH hip_bfloat16& operator=(const float& number) { return *this = hip_bfloat16(number); }

  static MXB_BOTH hip_bfloat16 round_to_bfloat16(float number) { return hip_bfloat16(number); }
  static MXB_BOTH hip_bfloat16 round_to_bfloat16(float number, truncate_t) {
    return hip_bfloat16(number, truncate);
  }

 private:
  static MXB_BOTH unsigned short upper_half(float number, bool is_rounded) {
    const unsigned bits = __builtin_bit_cast(unsigned, number);
    const bool is_finite = (bits >> 23 & 0xff) != 0xff;
    if (!is_finite) return bits >> 16 | ((bits & 0xffff) != 0);  // a NaN stays a NaN
    return (is_rounded ? bits + 0x7fff + (bits >> 16 & 1) : bits) >> 16;
  }
};

#define MXB_FLOAT_OPERATOR(op)                                        \
  MXB_BOTH hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) { \
    return hip_bfloat16(float(a) op float(b));                        \
  }                                                                   \
  MXB_BOTH hip_bfloat16& operator op## = (hip_bfloat16 & a, hip_bfloat16 b) { return a = a op b; }
MXB_FLOAT_OPERATOR(+)
MXB_FLOAT_OPERATOR(-)
MXB_FLOAT_OPERATOR(*)
MXB_FLOAT_OPERATOR(/)
#undef MXB_FLOAT_OPERATOR

// Comparisons come with the conversion to float.
MXB_BOTH hip_bfloat16 operator+(hip_bfloat16 a) { return a; }
MXB_BOTH hip_bfloat16 operator-(hip_bfloat16 a) { return a.data ^= 0x8000, a; }
MXB_BOTH hip_bfloat16& operator++(hip_bfloat16& a) { return a += hip_bfloat16(1.0f); }
MXB_BOTH hip_bfloat16& operator--(hip_bfloat16& a) { return a -= hip_bfloat16(1.0f); }
