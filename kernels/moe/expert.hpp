// One expert's share of the weights, and what it does between its two GEMMs.
#pragma once

#include "blocks/layout.hpp"
#include "blocks/store.hpp"
#include "moe/problem.hpp"

namespace mxfp4::moe {

// One of an expert's two matrices. Only this address needs more than 32 bits.
struct Matrix {
  const uint8_t *values, *scales;

  MXFP4_BLOCK Matrix(const uint8_t* all_values, const uint8_t* all_scales, u32 expert, u32 n, u32 k)
      : values(all_values + uint64_t(expert) * (n * (k / 2))),
        scales(all_scales + uint64_t(expert) * (n * scale_columns(k))) {}
};

// Which expert serves a pair, or `experts` if none here does.
MXFP4_BLOCK u32 expert_of(const Problem& problem, u32 pair, u32 experts) {
  const u32 pairs = problem.tokens * problem.top_k;
  u32 id = Buffer(problem.topk_ids, 4 * pairs).load<u32>(4 * pair);
#ifdef MXFP4_QUEUE
  if (const u32 size = problem.expert_map_size; problem.expert_map) {
    const u32 mapped =
        Buffer(problem.expert_map, 4 * size).load<u32>(id < size ? 4 * id : kNowhere);
    id = id < size ? mapped : experts;
  }
#endif
  return pair < pairs && id < experts ? id : experts;
}

#ifdef MXFP4_QUEUE
MXFP4_BLOCK bool is_interleaved(const Problem& problem) { return problem.is_interleaved; }

// Four columns. A bias that is absent is an empty buffer, which reads as zeros.
MXFP4_BLOCK Floats4 bias_of(const float* bias, u32 expert, u32 n, u32 column) {
  return Buffer(bias + uint64_t(expert) * n, bias ? 4 * n : 0).load<Floats4>(4 * column);
}
MXFP4_BLOCK Floats4 w13_bias(const Problem& problem, u32 expert, u32 column) {
  return bias_of(problem.w13_bias, expert, 2 * problem.intermediate, column);
}
MXFP4_BLOCK Floats4 w2_bias(const Problem& problem, u32 expert, u32 column) {
  return bias_of(problem.w2_bias, expert, problem.hidden, column);
}

MXFP4_BLOCK float sigmoid(float x) {
  return __builtin_amdgcn_rcpf(1 + __builtin_amdgcn_exp2f(-1.44269504f * x));
}

// Every gated activation that models use is this one, with some of its terms left out.
MXFP4_BLOCK Floats4 activate(const Problem& p, Floats4 gate, Floats4 up) {
  Floats4 gates;
  unroll<4>([&](int i) {
    gate[i] = gate[i] > p.limit ? p.limit : gate[i];  // as comparisons, which keep a NaN
    up[i] = __builtin_fabsf(up[i]) > p.limit ? __builtin_copysignf(p.limit, up[i]) : up[i];
    gates[i] = sigmoid(p.alpha * gate[i]);
  });
  // cap * tanh(x / cap)
  const auto capped = [](float x, float cap) { return cap * (2 * sigmoid(2 / cap * x) - 1); };
  if (p.gate_cap)
    unroll<4>(
        [&](int i) { gate[i] = capped(gate[i], p.gate_cap), up[i] = capped(up[i], p.up_cap); });
  return gate * gates * (up + p.beta);
}
#else
MXFP4_BLOCK bool is_interleaved(const Problem&) { return false; }
// Adding a negative zero changes nothing, so the compiler leaves it out.
MXFP4_BLOCK Floats4 w13_bias(const Problem&, u32, u32) { return -0.f; }
MXFP4_BLOCK Floats4 w2_bias(const Problem&, u32, u32) { return -0.f; }

// SiLU to the last bit, which can change how the result is quantized. The leaderboard's reference
// has a true division and a full exp, and this leaves out only their handling of huge values.
MXFP4_BLOCK Floats4 activate(const Problem&, Floats4 gate, Floats4 up) {
  constexpr float kLog2E = 0x1.715476p+0f, kLog2ERest = 0x1.4ae0bep-26f;
  unroll<4>([&](int i) {
#pragma clang fp contract(off)
    const float x = __builtin_amdgcn_fmed3f(-gate[i], -80, 80), high = x * kLog2E,
                whole = __builtin_rintf(high);
    const float low = __builtin_fmaf(x, kLog2ERest, __builtin_fmaf(x, kLog2E, -high));
    const float divisor =
        1 + __builtin_ldexpf(__builtin_amdgcn_exp2f(high - whole + low), int(whole));
    const float rough = __builtin_amdgcn_rcpf(divisor);
    gate[i] *= __builtin_fmaf(__builtin_fmaf(-divisor, rough, 1), rough, rough);
  });
  return gate * up;
}
#endif

}  // namespace mxfp4::moe
