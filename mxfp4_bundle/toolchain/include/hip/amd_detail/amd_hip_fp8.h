// HIP's OCP FP8 types and their conversions, for device code. A use of anything else in AMD's
// header makes the file unjudged.
#pragma once

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

typedef unsigned char __hip_fp8_storage_t;
typedef unsigned short __hip_fp8x2_storage_t;
typedef unsigned int __hip_fp8x4_storage_t;

enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2 };
enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };

MXB_DEVICE __hip_fp8x2_storage_t __hip_cvt_float2_to_fp8x2(float2 a, __hip_saturation_t saturation,
                                                           __hip_fp8_interpretation_t format) {
  const float most = format == __HIP_E4M3 ? 448 : 57344;
  const auto clamp = [&](float x) {
    return saturation && __builtin_isfinite(x) ? __builtin_amdgcn_fmed3f(x, most, -most) : x;
  };
  return format == __HIP_E4M3 ? __builtin_amdgcn_cvt_pk_fp8_f32(clamp(a.x), clamp(a.y), 0, false)
                              : __builtin_amdgcn_cvt_pk_bf8_f32(clamp(a.x), clamp(a.y), 0, false);
}
MXB_DEVICE __hip_fp8_storage_t __hip_cvt_float_to_fp8(float a, __hip_saturation_t saturation,
                                                      __hip_fp8_interpretation_t format) {
  return __hip_cvt_float2_to_fp8x2({a, a}, saturation, format);
}

#define MXB_FP8(T, Pair, format, unpack)                                                      \
  struct T {                                                                                  \
    __hip_fp8_storage_t __x;                                                                  \
    static constexpr auto __default_saturation = __HIP_SATFINITE;                             \
    static constexpr auto __default_interpret = format;                                       \
    T() = default;                                                                            \
    MXB_DEVICE T(float a) : __x(__hip_cvt_float_to_fp8(a, __HIP_SATFINITE, format)) {}        \
    MXB_DEVICE T(int a) : T(float(a)) {}                                                      \
    MXB_DEVICE T(__half a) : T(__half2float(a)) {}                                            \
    MXB_DEVICE T(__hip_bfloat16 a) : T(__bfloat162float(a)) {}                                \
    MXB_DEVICE operator float() const { return unpack(__x, 0); }                              \
  };                                                                                          \
  struct Pair {                                                                               \
    __hip_fp8x2_storage_t __x;                                                                \
    Pair() = default;                                                                         \
    MXB_DEVICE Pair(float2 a) : __x(__hip_cvt_float2_to_fp8x2(a, __HIP_SATFINITE, format)) {} \
    MXB_DEVICE operator float2() const { return {unpack(__x, 0), unpack(__x, 1)}; }           \
  };
MXB_FP8(__hip_fp8_e4m3, __hip_fp8x2_e4m3, __HIP_E4M3, __builtin_amdgcn_cvt_f32_fp8)
MXB_FP8(__hip_fp8_e5m2, __hip_fp8x2_e5m2, __HIP_E5M2, __builtin_amdgcn_cvt_f32_bf8)
