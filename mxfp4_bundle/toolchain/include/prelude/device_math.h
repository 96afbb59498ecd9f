// The C and C++ maths functions for device code. Each is an LLVM builtin where the GPU has an
// instruction for it, and otherwise AMD's ocml.
#pragma once

#include <type_traits>

#define MXB_FN static inline __device__ __attribute__((always_inline))

// A function of one, two or three reals gets its C names (`fabsf`, `fabs`), its C++ overloads
// (float, and any other mix of numbers as double) and its place in std.
#define MXB_IF_NUMBERS(...) \
  typename std::enable_if<__mxb::are_numbers<__VA_ARGS__>::value, int>::type = 0
#define MXB_STD(name) \
  namespace std {     \
  using ::name;       \
  using ::name##f;    \
  }
#define MXB_UNARY_AS(Single, Double, name, single, dual) \
  MXB_FN Single name##f(float x) { return single(x); }   \
  MXB_FN Single name(float x) { return single(x); }      \
  MXB_FN Double name(double x) { return dual(x); }       \
  template <class X, MXB_IF_NUMBERS(X)>                  \
  MXB_FN Double name(X x) {                              \
    return dual((double)x);                              \
  }                                                      \
  MXB_STD(name)
#define MXB_BINARY(name, single, dual)                            \
  MXB_FN float name##f(float x, float y) { return single(x, y); } \
  MXB_FN float name(float x, float y) { return single(x, y); }    \
  MXB_FN double name(double x, double y) { return dual(x, y); }   \
  template <class X, class Y, MXB_IF_NUMBERS(X, Y)>               \
  MXB_FN double name(X x, Y y) {                                  \
    return dual((double)x, (double)y);                            \
  }                                                               \
  MXB_STD(name)

#define MXB_DECLARE_OCML(name, ...)                                    \
  extern "C" __device__ float __ocml_##name##_f32(__VA_ARGS__(float)); \
  extern "C" __device__ double __ocml_##name##_f64(__VA_ARGS__(double));
#define MXB_ONE(T) T x
#define MXB_TWO(T) T x, T y
#define MXB_THREE(T) T x, T y, T z
#define MXB_FOUR(T) T x, T y, T z, T w
#define MXB_BUILTIN_1(name) MXB_UNARY_AS(float, double, name, __builtin_##name##f, __builtin_##name)
#define MXB_BUILTIN_2(name) MXB_BINARY(name, __builtin_##name##f, __builtin_##name)
#define MXB_OCML_1(name)          \
  MXB_DECLARE_OCML(name, MXB_ONE) \
  MXB_UNARY_AS(float, double, name, __ocml_##name##_f32, __ocml_##name##_f64)
#define MXB_OCML_2(name)          \
  MXB_DECLARE_OCML(name, MXB_TWO) \
  MXB_BINARY(name, __ocml_##name##_f32, __ocml_##name##_f64)
#define MXB_BUILTIN_IF_FLOAT(name) \
  MXB_DECLARE_OCML(name, MXB_ONE)  \
  MXB_UNARY_AS(float, double, name, __builtin_##name##f, __ocml_##name##_f64)
// HIP's additions, which std lacks.
#define MXB_EXTRA(name, ocml, PARAMETERS, ...)                                         \
  MXB_DECLARE_OCML(ocml, PARAMETERS)                                                   \
  MXB_FN float name##f(PARAMETERS(float)) { return __ocml_##ocml##_f32(__VA_ARGS__); } \
  MXB_FN double name(PARAMETERS(double)) { return __ocml_##ocml##_f64(__VA_ARGS__); }
#define MXB_EXTRA_1(name) MXB_EXTRA(name, name, MXB_ONE, x)

namespace __mxb {
template <class X, class Y = X>
struct are_numbers
    : std::integral_constant<bool, std::is_arithmetic<X>::value && std::is_arithmetic<Y>::value> {};

template <class T>
MXB_FN T squares(int count, const T* x) {
  T sum = 0;
  while (count--) sum += *x * *x, ++x;
  return sum;
}
}  // namespace __mxb

// clang-format off
MXB_BUILTIN_1(fabs) MXB_BUILTIN_1(floor) MXB_BUILTIN_1(ceil) MXB_BUILTIN_1(trunc)
MXB_BUILTIN_1(rint) MXB_BUILTIN_1(nearbyint) MXB_BUILTIN_1(round) MXB_BUILTIN_1(sqrt)
MXB_BUILTIN_2(fmax) MXB_BUILTIN_2(fmin) MXB_BUILTIN_2(copysign)
MXB_BUILTIN_IF_FLOAT(exp) MXB_BUILTIN_IF_FLOAT(exp2)
MXB_BUILTIN_IF_FLOAT(log) MXB_BUILTIN_IF_FLOAT(log2) MXB_BUILTIN_IF_FLOAT(log10)
MXB_OCML_1(sin) MXB_OCML_1(cos) MXB_OCML_1(tan) MXB_OCML_1(asin) MXB_OCML_1(acos) MXB_OCML_1(atan)
MXB_OCML_1(sinh) MXB_OCML_1(cosh) MXB_OCML_1(tanh)
MXB_OCML_1(asinh) MXB_OCML_1(acosh) MXB_OCML_1(atanh)
MXB_OCML_1(expm1) MXB_OCML_1(log1p) MXB_OCML_1(logb) MXB_OCML_1(cbrt)
MXB_OCML_1(erf) MXB_OCML_1(erfc) MXB_OCML_1(lgamma) MXB_OCML_1(tgamma)
MXB_OCML_2(pow) MXB_OCML_2(atan2) MXB_OCML_2(hypot) MXB_OCML_2(fmod) MXB_OCML_2(remainder)
MXB_OCML_2(fdim) MXB_OCML_2(nextafter)
MXB_EXTRA_1(rsqrt) MXB_EXTRA_1(rcbrt) MXB_EXTRA_1(exp10) MXB_EXTRA_1(sinpi) MXB_EXTRA_1(cospi)
MXB_EXTRA_1(erfinv) MXB_EXTRA_1(erfcinv) MXB_EXTRA_1(erfcx)
MXB_EXTRA_1(j0) MXB_EXTRA_1(j1) MXB_EXTRA_1(y0) MXB_EXTRA_1(y1)
MXB_EXTRA(normcdf, ncdf, MXB_ONE, x) MXB_EXTRA(normcdfinv, ncdfinv, MXB_ONE, x)
MXB_EXTRA(cyl_bessel_i0, i0, MXB_ONE, x) MXB_EXTRA(cyl_bessel_i1, i1, MXB_ONE, x)
MXB_EXTRA(rhypot, rhypot, MXB_TWO, x, y)
MXB_EXTRA(norm3d, len3, MXB_THREE, x, y, z) MXB_EXTRA(rnorm3d, rlen3, MXB_THREE, x, y, z)
MXB_EXTRA(norm4d, len4, MXB_FOUR, x, y, z, w) MXB_EXTRA(rnorm4d, rlen4, MXB_FOUR, x, y, z, w)
MXB_UNARY_AS(long, long, lrint, __builtin_rintf, __builtin_rint)
MXB_UNARY_AS(long, long, lround, __builtin_roundf, __builtin_round)
MXB_UNARY_AS(long long, long long, llrint, __builtin_rintf, __builtin_rint)
MXB_UNARY_AS(long long, long long, llround, __builtin_roundf, __builtin_round)
extern "C" __device__ int __ocml_ilogb_f32(float);
extern "C" __device__ int __ocml_ilogb_f64(double);
MXB_UNARY_AS(int, int, ilogb, __ocml_ilogb_f32, __ocml_ilogb_f64)
// clang-format on

// The functions whose arguments are not all reals, for the type T under the name `name##suffix`.
#define MXB_MIXED(T, suffix, builtin)                                                          \
  MXB_FN T fma##suffix(T x, T y, T z) { return __builtin_fma##builtin(x, y, z); }              \
  MXB_FN T ldexp##suffix(T x, int power) { return __builtin_amdgcn_ldexp##builtin(x, power); } \
  MXB_FN T scalbn##suffix(T x, int power) { return ldexp##suffix(x, power); }                  \
  MXB_FN T scalbln##suffix(T x, long power) {                                                  \
    return ldexp##suffix(x, int(power < -9999 ? -9999 : power > 9999 ? 9999 : power));         \
  }                                                                                            \
  MXB_FN T frexp##suffix(T x, int* power) { return __builtin_frexp##builtin(x, power); }       \
  MXB_FN T modf##suffix(T x, T* whole) {                                                       \
    *whole = trunc(x);                                                                         \
    return copysign(__builtin_isinf(x) ? T(0) : x - *whole, x);                                \
  }                                                                                            \
  MXB_FN void sincos##suffix(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
MXB_MIXED(float, f, f)
MXB_MIXED(float, , f)
MXB_MIXED(double, , )
MXB_FN float nanf(const char*) { return __builtin_nanf(""); }
MXB_FN double nan(const char*) { return __builtin_nan(""); }
MXB_STD(fma)
MXB_STD(ldexp)
MXB_STD(scalbn)
MXB_STD(scalbln)
MXB_STD(frexp)
MXB_STD(modf)
MXB_STD(nan)

// `first` and `second` are a Bessel function of the orders 0 and 1.
#define MXB_BESSEL(T, name, first, second)     \
  MXB_FN T name(int order, T x) {              \
    if (!order) return first(x);               \
    T last = first(x), next = second(x);       \
    for (int n = 1; n < order; ++n) {          \
      const T after = 2 * n / x * next - last; \
      last = next, next = after;               \
    }                                          \
    return next;                               \
  }
#define MXB_COMPOSED(T, suffix, bits)                                                          \
  extern "C" __device__ T __ocml_remquo_f##bits(T, T, __attribute__((address_space(5))) int*); \
  MXB_FN T remquo##suffix(T x, T y, int* quotient) {                                           \
    int own;                                                                                   \
    const T rest = __ocml_remquo_f##bits(x, y, (__attribute__((address_space(5))) int*)&own);  \
    return *quotient = own, rest;                                                              \
  }                                                                                            \
  MXB_FN void sincospi##suffix(T x, T* sine, T* cosine) {                                      \
    *sine = sinpi##suffix(x), *cosine = cospi##suffix(x);                                      \
  }                                                                                            \
  MXB_FN T norm##suffix(int count, const T* x) { return sqrt(__mxb::squares(count, x)); }      \
  MXB_FN T rnorm##suffix(int count, const T* x) {                                              \
    return rsqrt##suffix(__mxb::squares(count, x));                                            \
  }                                                                                            \
  MXB_BESSEL(T, jn##suffix, j0##suffix, j1##suffix)                                            \
  MXB_BESSEL(T, yn##suffix, y0##suffix, y1##suffix)
MXB_COMPOSED(float, f, 32)
MXB_COMPOSED(double, , 64)

extern "C" __device__ float __ocml_pown_f32(float, int);
extern "C" __device__ double __ocml_pown_f64(double, int);
MXB_FN float powif(float x, int power) { return __ocml_pown_f32(x, power); }
MXB_FN double powi(double x, int power) { return __ocml_pown_f64(x, power); }
MXB_FN float pow(float x, int power) { return powif(x, power); }
MXB_FN double pow(double x, int power) { return powi(x, power); }

#define MXB_CLASSIFY(name)                                   \
  MXB_FN bool name(float x) { return __builtin_##name(x); }  \
  MXB_FN bool name(double x) { return __builtin_##name(x); } \
  namespace std {                                            \
  using ::name;                                              \
  }
MXB_CLASSIFY(isnan)
MXB_CLASSIFY(isinf)
MXB_CLASSIFY(isfinite)
MXB_CLASSIFY(isnormal)
MXB_CLASSIFY(signbit)

MXB_FN int abs(int x) { return x < 0 ? 0u - x : x; }
MXB_FN long labs(long x) { return x < 0 ? 0ul - x : x; }
MXB_FN long long llabs(long long x) { return x < 0 ? 0ull - x : x; }
MXB_FN long abs(long x) { return labs(x); }
MXB_FN long long abs(long long x) { return llabs(x); }
MXB_FN float abs(float x) { return fabsf(x); }
MXB_FN double abs(double x) { return fabs(x); }
namespace std {
using ::abs;
using ::labs;
using ::llabs;
using ::pow;
}  // namespace std

// As in HIP, the host has these for int alone.
#define MXB_EXTREME(name, is_better)                               \
  template <class T>                                               \
  MXB_FN T name(T x, T y) {                                        \
    return x is_better y ? x : y;                                  \
  }                                                                \
  MXB_FN int name(int x, int y) { return x is_better y ? x : y; }  \
  MXB_FN float name(float x, float y) { return f##name##f(x, y); } \
  MXB_FN double name(double x, double y) { return f##name(x, y); } \
  static inline __host__ int name(int x, int y) { return x is_better y ? x : y; }
MXB_EXTREME(min, <)
MXB_EXTREME(max, >)

// Fast and explicitly rounded intrinsics.
extern "C" __device__ float __ocml_native_sin_f32(float);
extern "C" __device__ float __ocml_native_cos_f32(float);
extern "C" __device__ float __ocml_native_sqrt_f32(float);
MXB_FN float __sinf(float x) { return __ocml_native_sin_f32(x); }
MXB_FN float __cosf(float x) { return __ocml_native_cos_f32(x); }
MXB_FN float __tanf(float x) { return __sinf(x) * __builtin_amdgcn_rcpf(__cosf(x)); }
MXB_FN void __sincosf(float x, float* sine, float* cosine) {
  *sine = __sinf(x), *cosine = __cosf(x);
}
MXB_FN float __expf(float x) { return __builtin_amdgcn_exp2f(x * float(M_LOG2E)); }
MXB_FN float __exp10f(float x) { return __builtin_amdgcn_exp2f(x * float(M_LN10 / M_LN2)); }
MXB_FN float __logf(float x) { return __builtin_logf(x); }
MXB_FN float __log2f(float x) { return __builtin_amdgcn_logf(x); }
MXB_FN float __log10f(float x) { return __builtin_log10f(x); }
MXB_FN float __powf(float x, float y) { return powf(x, y); }
MXB_FN float __saturatef(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }
MXB_FN float fdividef(float x, float y) { return x / y; }
MXB_FN float __fdividef(float x, float y) { return x / y; }
MXB_FN float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }
MXB_FN float __fsqrt_rn(float x) { return __ocml_native_sqrt_f32(x); }
MXB_FN double __dsqrt_rn(double x) { return sqrt(x); }
MXB_FN float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
MXB_FN double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
#define MXB_ROUNDED(T, letter)                            \
  MXB_FN T __##letter##add_rn(T x, T y) { return x + y; } \
  MXB_FN T __##letter##sub_rn(T x, T y) { return x - y; } \
  MXB_FN T __##letter##mul_rn(T x, T y) { return x * y; } \
  MXB_FN T __##letter##div_rn(T x, T y) { return x / y; } \
  MXB_FN T __##letter##rcp_rn(T x) { return 1 / x; }
MXB_ROUNDED(float, f)
MXB_ROUNDED(double, d)
