// What the dispatcher hands to a variant of mixture of experts.
#pragma once

#include "blocks/problem.hpp"

namespace mxfp4::moe {

// `Tokens` is an upper bound, and `Problem::tokens` holds their number.
template <int Tokens, int Hidden, int Intermediate, int Experts, int TopK>
struct Dims {
  static constexpr int kTokens = Tokens, kHidden = Hidden, kIntermediate = Intermediate;
  static constexpr int kExperts = Experts, kTopK = TopK;
};

// A pair is one token with one of its experts, and is numbered token * top_k + slot. For each pair,
//
//   h = activation(quantize(x) times w13 transposed)
//   y += topk_weight * quantize(h) times w2 transposed
//
// `build` reads the fields from here, and a bundle's Python sets them by name.
struct Problem {
  const uint16_t* x;         // bf16 [tokens, hidden]
  const uint8_t* w13;        // FP4 pairs [experts, 2 * intermediate, hidden / 2], preshuffled
  const uint8_t* w13_scale;  // E8M0, shuffled as one matrix of all the experts' rows
  const uint8_t* w2;         // [experts, hidden, intermediate / 2]
  const uint8_t* w2_scale;
  const float* topk_weights;  // [tokens, top_k]
  const int* topk_ids;        // [tokens, top_k]; one that names no expert adds nothing
  uint16_t* y;                // bf16 [tokens, hidden]
  void* workspace;            // uninitialized on every call; the fallback gets room for h as bf16
  uint32_t* counters;         // zero on entry; the kernel must leave them zero
  int tokens, hidden, intermediate, experts, top_k;
  const char* activation;  // these two are words in the host's memory
  const char* inputs;
  uint32_t step_up, tie_bits;  // see `Rounding` in blocks/quantize.hpp
  Queue queue;
#ifdef MXFP4_QUEUE
  const int* expert_map;  // from an id to its expert here, or to -1; or null
  int expert_map_size;
  const float* w13_bias;  // [experts, 2 * intermediate], with the gate's first; or null
  const float* w2_bias;   // [experts, hidden]; or null
  bool is_interleaved;    // w13 has 16 rows of the gate, then 16 of up, and so on
  float limit, alpha, beta, gate_cap, up_cap;  // see `activate` in moe/expert.hpp
#endif
};

}  // namespace mxfp4::moe
