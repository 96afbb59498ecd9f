# The MXFP4 layers of DeepseekV3ForCausalLM on one GPU, at TP 8.
# Left out: self_attn.fused_qkv_a_proj, q_b_proj, kv_b_proj, o_proj, in 62 of 62 blocks: not MXFP4.
# Left out: the embedding and lm_head.
# `calls` is how often a step of the model runs the layer.
# A layer with none is for another set-up, which its comment names.
target: library
shapes:
  - {m: 1-16384, n: 4608, k: 7168, calls: 3}  # gate_up_proj
  - {m: 1-16384, n: 7168, k: 2304, calls: 3}  # down_proj
  - {op: moe, tokens: 1-16384, hidden: 7168, intermediate: 256, experts: 257, top_k: 9, shared: 1, calls: 59}  # experts, with the shared expert fused
  - {op: moe, tokens: 1-16384, hidden: 7168, intermediate: 256, experts: 256, top_k: 8, calls: 0}  # experts, with the shared expert apart
  - {m: 1-16384, n: 512, k: 7168, calls: 0}  # shared_experts.gate_up_proj, with the shared expert apart
  - {m: 1-16384, n: 7168, k: 256, calls: 0}  # shared_experts.down_proj, with the shared expert apart
fallback: generic
