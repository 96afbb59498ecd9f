// The arithmetic, comparisons, maths, shuffles and operators of amd_hip_bf16.h's types.
#pragma once

#define MXB_ARITHMETIC(name, pair_name, op)                                  \
  MXB_BOTH __hip_bfloat16 name(__hip_bfloat16 a, __hip_bfloat16 b) {         \
    return __hip_bfloat16(__mxb::value(a) op __mxb::value(b));               \
  }                                                                          \
  MXB_BOTH __hip_bfloat162 pair_name(__hip_bfloat162 a, __hip_bfloat162 b) { \
    return {name(a.x, b.x), name(a.y, b.y)};                                 \
  }

#define MXB_COMPARISON(name, op)                                                \
  MXB_BOTH bool __h##name(__hip_bfloat16 a, __hip_bfloat16 b) {                 \
    return !__hisnan(a) && !__hisnan(b) && __mxb::value(a) op __mxb::value(b);  \
  }                                                                             \
  MXB_BOTH bool __h##name##u(__hip_bfloat16 a, __hip_bfloat16 b) {              \
    return __hisnan(a) || __hisnan(b) || __h##name(a, b);                       \
  }                                                                             \
  MXB_BOTH bool __hb##name##2(__hip_bfloat162 a, __hip_bfloat162 b) {           \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                          \
  }                                                                             \
  MXB_BOTH __hip_bfloat162 __h##name##2(__hip_bfloat162 a, __hip_bfloat162 b) { \
    return {__hip_bfloat16(float(__h##name(a.x, b.x))),                         \
            __hip_bfloat16(float(__h##name(a.y, b.y)))};                        \
  }

#define MXB_THROUGH_FLOAT(name, function)                    \
  MXB_DEVICE __hip_bfloat16 h##name(__hip_bfloat16 a) {      \
    return __hip_bfloat16(function(float(__mxb::value(a)))); \
  }                                                          \
  MXB_DEVICE __hip_bfloat162 h2##name(__hip_bfloat162 a) { return {h##name(a.x), h##name(a.y)}; }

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

MXB_BOTH bool __hisnan(__hip_bfloat16 a) { return __builtin_isnan(float(__mxb::value(a))); }
MXB_BOTH bool __hisinf(__hip_bfloat16 a) { return __builtin_isinf(float(__mxb::value(a))); }
MXB_BOTH __hip_bfloat16 __hneg(__hip_bfloat16 a) { return __hip_bfloat16(-__mxb::value(a)); }
MXB_BOTH __hip_bfloat16 __habs(__hip_bfloat16 a) {
  return __builtin_bit_cast(__hip_bfloat16,
                            (unsigned short)(__builtin_bit_cast(unsigned short, a) & 0x7fff));
}
MXB_BOTH __hip_bfloat16 __hmax(__hip_bfloat16 a, __hip_bfloat16 b) {
  return __hip_bfloat16(__builtin_fmaxf(__mxb::value(a), __mxb::value(b)));
}
MXB_BOTH __hip_bfloat16 __hmin(__hip_bfloat16 a, __hip_bfloat16 b) {
  return __hip_bfloat16(__builtin_fminf(__mxb::value(a), __mxb::value(b)));
}
MXB_BOTH __hip_bfloat16 __hmax_nan(__hip_bfloat16 a, __hip_bfloat16 b) {
  return __hisnan(a) ? a : __hisnan(b) ? b : __hmax(a, b);
}
MXB_BOTH __hip_bfloat16 __hmin_nan(__hip_bfloat16 a, __hip_bfloat16 b) {
  return __hisnan(a) ? a : __hisnan(b) ? b : __hmin(a, b);
}
MXB_BOTH __hip_bfloat162 __hneg2(__hip_bfloat162 a) { return {__hneg(a.x), __hneg(a.y)}; }
MXB_BOTH __hip_bfloat162 __habs2(__hip_bfloat162 a) { return {__habs(a.x), __habs(a.y)}; }
MXB_BOTH __hip_bfloat162 __hmax2(__hip_bfloat162 a, __hip_bfloat162 b) {
  return {__hmax(a.x, b.x), __hmax(a.y, b.y)};
}
MXB_BOTH __hip_bfloat162 __hmin2(__hip_bfloat162 a, __hip_bfloat162 b) {
  return {__hmin(a.x, b.x), __hmin(a.y, b.y)};
}
MXB_DEVICE __hip_bfloat162 __hfma2(__hip_bfloat162 a, __hip_bfloat162 b, __hip_bfloat162 c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
MXB_BOTH float __low2float(__hip_bfloat162 a) { return __mxb::value(a.x); }
MXB_BOTH float __high2float(__hip_bfloat162 a) { return __mxb::value(a.y); }
MXB_BOTH __hip_bfloat162 __lowhigh2highlow(__hip_bfloat162 a) { return {a.y, a.x}; }
MXB_ARITHMETIC(__hadd, __hadd2, +)
MXB_ARITHMETIC(__hsub, __hsub2, -)
MXB_ARITHMETIC(__hmul, __hmul2, *)
MXB_ARITHMETIC(__hdiv, __h2div, /)
MXB_COMPARISON(eq, ==)
MXB_COMPARISON(ne, !=)
MXB_COMPARISON(lt, <)
MXB_COMPARISON(le, <=)
MXB_COMPARISON(gt, >)
MXB_COMPARISON(ge, >=)
MXB_THROUGH_FLOAT(ceil, ceilf)
MXB_THROUGH_FLOAT(floor, floorf)
MXB_THROUGH_FLOAT(rint, rintf)
MXB_THROUGH_FLOAT(trunc, truncf)
MXB_THROUGH_FLOAT(sqrt, sqrtf)
MXB_THROUGH_FLOAT(rsqrt, rsqrtf)
MXB_THROUGH_FLOAT(rcp, __frcp_rn)
MXB_THROUGH_FLOAT(exp, expf)
MXB_THROUGH_FLOAT(exp2, exp2f)
MXB_THROUGH_FLOAT(exp10, exp10f)
MXB_THROUGH_FLOAT(log, logf)
MXB_THROUGH_FLOAT(log2, log2f)
MXB_THROUGH_FLOAT(log10, log10f)
MXB_THROUGH_FLOAT(sin, sinf)
MXB_THROUGH_FLOAT(cos, cosf)
MXB_DATA_MOVES(__hip_bfloat16, unsigned short)
MXB_DATA_MOVES(__hip_bfloat162, unsigned)
// Adds -0 to the other half of the word, which leaves it as it is.
MXB_DEVICE __hip_bfloat16 unsafeAtomicAdd(__hip_bfloat16* to, __hip_bfloat16 value) {
  const __hip_bfloat16 nothing = __builtin_bit_cast(__hip_bfloat16, (unsigned short)0x8000);
  const bool is_high = (size_t)to & 2;
  const __hip_bfloat162 old =
      unsafeAtomicAdd((__hip_bfloat162*)(to - is_high),
                      is_high ? __hip_bfloat162{nothing, value} : __hip_bfloat162{value, nothing});
  return is_high ? old.y : old.x;
}

#define MXB_OPERATOR(T, op, function)                                       \
  MXB_BOTH T operator op(const T& a, const T& b) { return function(a, b); } \
  MXB_BOTH T& operator op## = (T & a, const T& b) { return a = function(a, b); }
#define MXB_RELATION(T, op, function) \
  MXB_BOTH bool operator op(const T& a, const T& b) { return function(a, b); }

MXB_OPERATOR(__hip_bfloat16, +, __hadd)
MXB_OPERATOR(__hip_bfloat16, -, __hsub)
MXB_OPERATOR(__hip_bfloat16, *, __hmul)
MXB_OPERATOR(__hip_bfloat16, /, __hdiv)
MXB_OPERATOR(__hip_bfloat162, +, __hadd2)
MXB_OPERATOR(__hip_bfloat162, -, __hsub2)
MXB_OPERATOR(__hip_bfloat162, *, __hmul2)
MXB_OPERATOR(__hip_bfloat162, /, __h2div)
MXB_RELATION(__hip_bfloat16, ==, __heq)
MXB_RELATION(__hip_bfloat16, !=, __hneu)
MXB_RELATION(__hip_bfloat16, <, __hlt)
MXB_RELATION(__hip_bfloat16, <=, __hle)
MXB_RELATION(__hip_bfloat16, >, __hgt)
MXB_RELATION(__hip_bfloat16, >=, __hge)
MXB_RELATION(__hip_bfloat162, ==, __hbeq2)
MXB_RELATION(__hip_bfloat162, !=, !__hbeq2)
MXB_BOTH __hip_bfloat16 operator+(const __hip_bfloat16& a) { return a; }
MXB_BOTH __hip_bfloat16 operator-(const __hip_bfloat16& a) { return __hneg(a); }
MXB_BOTH __hip_bfloat162 operator-(const __hip_bfloat162& a) { return __hneg2(a); }
MXB_BOTH __hip_bfloat16& operator++(__hip_bfloat16& a) { return a += __hip_bfloat16(1.0f); }
MXB_BOTH __hip_bfloat16& operator--(__hip_bfloat16& a) { return a -= __hip_bfloat16(1.0f); }
