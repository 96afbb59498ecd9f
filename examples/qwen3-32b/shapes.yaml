# The MXFP4 layers of Qwen3ForCausalLM on one GPU, at TP 8.
# Left out: the embedding and lm_head.
# `calls` is how often a step of the model runs the layer.
target: library
shapes:
  - {m: 1-16384, n: 1280, k: 5120, calls: 64}  # qkv_proj
  - {m: 1-16384, n: 5120, k: 1024, calls: 64}  # o_proj
  - {m: 1-16384, n: 6400, k: 5120, calls: 64}  # gate_up_proj
  - {m: 1-16384, n: 5120, k: 3200, calls: 64}  # down_proj
fallback: generic
