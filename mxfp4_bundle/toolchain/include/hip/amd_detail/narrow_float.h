// The functions that HIP gives both of its 16-bit float types. T is the class and Pair holds two
// of them. `__mxb::value(T)` is the native number inside, and `wrap` makes a T of any number.
#pragma once

#include <hip/hip_runtime.h>

#define MXB_BOTH inline __host__ __device__
#define MXB_DEVICE inline __device__

#define MXB_ARITHMETIC(T, Pair, wrap, name, pair_name, op)                       \
  MXB_BOTH T name(T a, T b) { return wrap(__mxb::value(a) op __mxb::value(b)); } \
  MXB_BOTH Pair pair_name(Pair a, Pair b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define MXB_COMPARISON(T, Pair, wrap, name, op)                                                  \
  MXB_BOTH bool __h##name(T a, T b) {                                                            \
    return !__hisnan(a) && !__hisnan(b) && __mxb::value(a) op __mxb::value(b);                   \
  }                                                                                              \
  MXB_BOTH bool __h##name##u(T a, T b) { return __hisnan(a) || __hisnan(b) || __h##name(a, b); } \
  MXB_BOTH bool __hb##name##2(Pair a, Pair b) {                                                  \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                           \
  }                                                                                              \
  MXB_BOTH Pair __h##name##2(Pair a, Pair b) {                                                   \
    return {wrap(float(__h##name(a.x, b.x))), wrap(float(__h##name(a.y, b.y)))};                 \
  }

#define MXB_THROUGH_FLOAT(T, Pair, wrap, name, function)                       \
  MXB_DEVICE T h##name(T a) { return wrap(function(float(__mxb::value(a)))); } \
  MXB_DEVICE Pair h2##name(Pair a) { return {h##name(a.x), h##name(a.y)}; }

#define MXB_SHUFFLE(T, Bits, name, Lane)                                       \
  MXB_DEVICE T name(T value, Lane lane, int width = warpSize) {                \
    const int moved = name(int(__builtin_bit_cast(Bits, value)), lane, width); \
    return __builtin_bit_cast(T, (Bits)moved);                                 \
  }
#define MXB_DATA_MOVES(T, Bits)               \
  MXB_SHUFFLE(T, Bits, __shfl, int)           \
  MXB_SHUFFLE(T, Bits, __shfl_xor, int)       \
  MXB_SHUFFLE(T, Bits, __shfl_up, unsigned)   \
  MXB_SHUFFLE(T, Bits, __shfl_down, unsigned) \
  MXB_DEVICE T __ldg(const T* from) { return *from; }

#define MXB_NARROW_FUNCTIONS(T, Pair, wrap)                                                       \
  MXB_BOTH bool __hisnan(T a) { return __builtin_isnan(float(__mxb::value(a))); }                 \
  MXB_BOTH bool __hisinf(T a) { return __builtin_isinf(float(__mxb::value(a))); }                 \
  MXB_BOTH T __hneg(T a) { return wrap(-__mxb::value(a)); }                                       \
  MXB_BOTH T __habs(T a) {                                                                        \
    return __builtin_bit_cast(T,                                                                  \
                              (unsigned short)(__builtin_bit_cast(unsigned short, a) & 0x7fff));  \
  }                                                                                               \
  MXB_BOTH T __hmax(T a, T b) { return wrap(__builtin_fmaxf(__mxb::value(a), __mxb::value(b))); } \
  MXB_BOTH T __hmin(T a, T b) { return wrap(__builtin_fminf(__mxb::value(a), __mxb::value(b))); } \
  MXB_BOTH T __hmax_nan(T a, T b) { return __hisnan(a) ? a : __hisnan(b) ? b : __hmax(a, b); }    \
  MXB_BOTH T __hmin_nan(T a, T b) { return __hisnan(a) ? a : __hisnan(b) ? b : __hmin(a, b); }    \
  MXB_BOTH Pair __hneg2(Pair a) { return {__hneg(a.x), __hneg(a.y)}; }                            \
  MXB_BOTH Pair __habs2(Pair a) { return {__habs(a.x), __habs(a.y)}; }                            \
  MXB_BOTH Pair __hmax2(Pair a, Pair b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }          \
  MXB_BOTH Pair __hmin2(Pair a, Pair b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }          \
  MXB_DEVICE Pair __hfma2(Pair a, Pair b, Pair c) {                                               \
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};                                        \
  }                                                                                               \
  MXB_BOTH float __low2float(Pair a) { return __mxb::value(a.x); }                                \
  MXB_BOTH float __high2float(Pair a) { return __mxb::value(a.y); }                               \
  MXB_BOTH Pair __lowhigh2highlow(Pair a) { return {a.y, a.x}; }                                  \
  MXB_ARITHMETIC(T, Pair, wrap, __hadd, __hadd2, +)                                               \
  MXB_ARITHMETIC(T, Pair, wrap, __hsub, __hsub2, -)                                               \
  MXB_ARITHMETIC(T, Pair, wrap, __hmul, __hmul2, *)                                               \
  MXB_ARITHMETIC(T, Pair, wrap, __hdiv, __h2div, /)                                               \
  MXB_COMPARISON(T, Pair, wrap, eq, ==)                                                           \
  MXB_COMPARISON(T, Pair, wrap, ne, !=)                                                           \
  MXB_COMPARISON(T, Pair, wrap, lt, <)                                                            \
  MXB_COMPARISON(T, Pair, wrap, le, <=)                                                           \
  MXB_COMPARISON(T, Pair, wrap, gt, >)                                                            \
  MXB_COMPARISON(T, Pair, wrap, ge, >=)                                                           \
  MXB_THROUGH_FLOAT(T, Pair, wrap, ceil, ceilf)                                                   \
  MXB_THROUGH_FLOAT(T, Pair, wrap, floor, floorf)                                                 \
  MXB_THROUGH_FLOAT(T, Pair, wrap, rint, rintf)                                                   \
  MXB_THROUGH_FLOAT(T, Pair, wrap, trunc, truncf)                                                 \
  MXB_THROUGH_FLOAT(T, Pair, wrap, sqrt, sqrtf)                                                   \
  MXB_THROUGH_FLOAT(T, Pair, wrap, rsqrt, rsqrtf)                                                 \
  MXB_THROUGH_FLOAT(T, Pair, wrap, rcp, __frcp_rn)                                                \
  MXB_THROUGH_FLOAT(T, Pair, wrap, exp, expf)                                                     \
  MXB_THROUGH_FLOAT(T, Pair, wrap, exp2, exp2f)                                                   \
  MXB_THROUGH_FLOAT(T, Pair, wrap, exp10, exp10f)                                                 \
  MXB_THROUGH_FLOAT(T, Pair, wrap, log, logf)                                                     \
  MXB_THROUGH_FLOAT(T, Pair, wrap, log2, log2f)                                                   \
  MXB_THROUGH_FLOAT(T, Pair, wrap, log10, log10f)                                                 \
  MXB_THROUGH_FLOAT(T, Pair, wrap, sin, sinf)                                                     \
  MXB_THROUGH_FLOAT(T, Pair, wrap, cos, cosf)                                                     \
  MXB_DATA_MOVES(T, unsigned short)                                                               \
  MXB_DATA_MOVES(Pair, unsigned)                                                                  \
  /* Adds -0 to the other half of the word, which leaves it as it is. */                          \
  MXB_DEVICE T unsafeAtomicAdd(T* to, T value) {                                                  \
    const T nothing = __builtin_bit_cast(T, (unsigned short)0x8000);                              \
    const bool is_high = (size_t)to & 2;                                                          \
    const Pair old = unsafeAtomicAdd((Pair*)(to - is_high),                                       \
                                     is_high ? Pair{nothing, value} : Pair{value, nothing});      \
    return is_high ? old.y : old.x;                                                               \
  }

#define MXB_OPERATOR(T, op, function)                                       \
  MXB_BOTH T operator op(const T& a, const T& b) { return function(a, b); } \
  MXB_BOTH T& operator op## = (T & a, const T& b) { return a = function(a, b); }
#define MXB_RELATION(T, op, function) \
  MXB_BOTH bool operator op(const T& a, const T& b) { return function(a, b); }

#define MXB_NARROW_OPERATORS(T, Pair, wrap)                     \
  MXB_OPERATOR(T, +, __hadd)                                    \
  MXB_OPERATOR(T, -, __hsub)                                    \
  MXB_OPERATOR(T, *, __hmul)                                    \
  MXB_OPERATOR(T, /, __hdiv)                                    \
  MXB_OPERATOR(Pair, +, __hadd2)                                \
  MXB_OPERATOR(Pair, -, __hsub2)                                \
  MXB_OPERATOR(Pair, *, __hmul2)                                \
  MXB_OPERATOR(Pair, /, __h2div)                                \
  MXB_RELATION(T, ==, __heq)                                    \
  MXB_RELATION(T, !=, __hneu)                                   \
  MXB_RELATION(T, <, __hlt)                                     \
  MXB_RELATION(T, <=, __hle)                                    \
  MXB_RELATION(T, >, __hgt)                                     \
  MXB_RELATION(T, >=, __hge)                                    \
  MXB_RELATION(Pair, ==, __hbeq2)                               \
  MXB_RELATION(Pair, !=, !__hbeq2)                              \
  MXB_BOTH T operator+(const T& a) { return a; }                \
  MXB_BOTH T operator-(const T& a) { return __hneg(a); }        \
  MXB_BOTH Pair operator-(const Pair& a) { return __hneg2(a); } \
  MXB_BOTH T& operator++(T& a) { return a += wrap(1.0f); }      \
  MXB_BOTH T& operator--(T& a) { return a -= wrap(1.0f); }
