// HIP's CUDA-like bfloat16 types, over the compiler's __bf16 as in ROCm 7.
#pragma once

#include <hip/amd_detail/qualifiers.h>

struct alignas(2) __hip_bfloat16_raw {
  unsigned short x;
};

struct alignas(4) __hip_bfloat162_raw {
  unsigned short x, y;
};

// One conversion for each type, not a template: what AMD's header makes ambiguous stays so.
#define MXB_TO(T) \
  MXB_BOTH operator T() const { return static_cast<T>(__x_bf16); }
#define MXB_TO_AND_FROM(T)                                                     \
  MXB_TO(T)                                                                    \
  MXB_BOTH __hip_bfloat16(T number) : __x_bf16(static_cast<__bf16>(number)) {} \
  MXB_BOTH __hip_bfloat16& operator=(T number) { return *this = __hip_bfloat16(number); }

struct alignas(2) __hip_bfloat16 {
  __hip_bfloat16() = default;
  MXB_BOTH constexpr __hip_bfloat16(const __hip_bfloat16_raw& raw) : __x(raw.x) {}
  MXB_BOTH operator __hip_bfloat16_raw() const { return {__x}; }
  MXB_BOTH operator __hip_bfloat16_raw() const volatile { return {__x}; }
  MXB_BOTH __hip_bfloat16& operator=(const __hip_bfloat16_raw& raw) { return __x = raw.x, *this; }
  MXB_BOTH void operator=(const __hip_bfloat16_raw& raw) volatile { __x = raw.x; }

  // clang-format off
  MXB_TO_AND_FROM(__bf16) MXB_TO_AND_FROM(float) MXB_TO_AND_FROM(double)
  MXB_TO_AND_FROM(short) MXB_TO_AND_FROM(unsigned short)
  MXB_TO_AND_FROM(int) MXB_TO_AND_FROM(unsigned)
  MXB_TO(bool) MXB_TO(char) MXB_TO(signed char) MXB_TO(unsigned char)
  MXB_TO(long) MXB_TO(unsigned long) MXB_TO(long long) MXB_TO(unsigned long long)

 protected:
  union {
    unsigned short __x;
    __bf16 __x_bf16;
  };
  // clang-format on
};

#undef MXB_TO
#undef MXB_TO_AND_FROM

typedef __bf16 __bf16_2 __attribute__((ext_vector_type(2)));

struct alignas(4) __hip_bfloat162 {
  __hip_bfloat16 x, y;

  __hip_bfloat162() = default;
  MXB_BOTH constexpr __hip_bfloat162(const __hip_bfloat16& low, const __hip_bfloat16& high)
      : x(low), y(high) {}
  MXB_BOTH __hip_bfloat162(const __hip_bfloat162_raw& raw)
      : x(__hip_bfloat16_raw{raw.x}), y(__hip_bfloat16_raw{raw.y}) {}
  MXB_BOTH __hip_bfloat162(__bf16_2 both) : x(both[0]), y(both[1]) {}
  MXB_BOTH operator __hip_bfloat162_raw() const {
    return __builtin_bit_cast(__hip_bfloat162_raw, *this);
  }
  MXB_BOTH operator __bf16_2() const { return __builtin_bit_cast(__bf16_2, *this); }
  MXB_BOTH operator float2() const { return {float(x), float(y)}; }
};

namespace __mxb {
MXB_BOTH __bf16 value(__hip_bfloat16 a) { return __builtin_bit_cast(__bf16, a); }
}  // namespace __mxb

MXB_BOTH __hip_bfloat16 __float2bfloat16(float a) { return a; }
MXB_BOTH __hip_bfloat16 __double2bfloat16(double a) { return a; }
MXB_BOTH float __bfloat162float(__hip_bfloat16 a) { return a; }
MXB_BOTH short __bfloat16_as_short(__hip_bfloat16 a) { return __builtin_bit_cast(short, a); }
MXB_BOTH unsigned short __bfloat16_as_ushort(__hip_bfloat16 a) { return __bfloat16_as_short(a); }
MXB_BOTH __hip_bfloat16 __ushort_as_bfloat16(unsigned short bits) {
  return __hip_bfloat16_raw{bits};
}
MXB_BOTH __hip_bfloat16 __short_as_bfloat16(short bits) { return __ushort_as_bfloat16(bits); }

MXB_BOTH __hip_bfloat162 __halves2bfloat162(__hip_bfloat16 low, __hip_bfloat16 high) {
  return {low, high};
}
MXB_BOTH __hip_bfloat162 __bfloat162bfloat162(__hip_bfloat16 a) { return {a, a}; }
MXB_BOTH __hip_bfloat162 __float22bfloat162_rn(float2 a) { return {a.x, a.y}; }
MXB_BOTH float2 __bfloat1622float2(__hip_bfloat162 a) { return {float(a.x), float(a.y)}; }
MXB_BOTH __hip_bfloat16 __low2bfloat16(__hip_bfloat162 a) { return a.x; }
MXB_BOTH __hip_bfloat16 __high2bfloat16(__hip_bfloat162 a) { return a.y; }
MXB_BOTH __hip_bfloat162 __low2bfloat162(__hip_bfloat162 a) { return {a.x, a.x}; }
MXB_BOTH __hip_bfloat162 __high2bfloat162(__hip_bfloat162 a) { return {a.y, a.y}; }
MXB_BOTH __hip_bfloat162 __lows2bfloat162(__hip_bfloat162 a, __hip_bfloat162 b) {
  return {a.x, b.x};
}
MXB_BOTH __hip_bfloat162 __highs2bfloat162(__hip_bfloat162 a, __hip_bfloat162 b) {
  return {a.y, b.y};
}

MXB_DEVICE __hip_bfloat16 __hfma(__hip_bfloat16 a, __hip_bfloat16 b, __hip_bfloat16 c) {
  return __builtin_fmaf(a, b, c);
}
MXB_DEVICE __hip_bfloat162 unsafeAtomicAdd(__hip_bfloat162* to, __hip_bfloat162 value) {
  typedef short Bits __attribute__((ext_vector_type(2)));
  const Bits old =
      __builtin_amdgcn_flat_atomic_fadd_v2bf16((Bits*)to, __builtin_bit_cast(Bits, value));
  return __builtin_bit_cast(__hip_bfloat162, old);
}

#include "bf16_functions.h"

#define HIPRT_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define HIPRT_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define HIPRT_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define HIPRT_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define HIPRT_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define HIPRT_NAN_BF16 __ushort_as_bfloat16(0x7fff)
