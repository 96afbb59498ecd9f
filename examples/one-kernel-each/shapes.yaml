# The leaderboard's ten shapes, each with the kernel that is named after its M. The project's own
# shapes.yaml is estimated to be faster; this one is the plainer place to start changing a kernel.
shapes:
  - {m: 4, n: 2880, k: 512, variant: m4_coop_quant}
  - {m: 8, n: 2112, k: 7168, variant: m16_split_k}
  - {m: 16, n: 2112, k: 7168, variant: m16_split_k, params: {split_k: 7}}
  - {m: 16, n: 3072, k: 1536, variant: m16_split_k}
  - {m: 32, n: 4096, k: 512, variant: m32_lds_reduce}
  - {m: 32, n: 2880, k: 512, variant: m32_lds_reduce}
  - {m: 64, n: 7168, k: 2048, variant: m64_unrolled}
  - {m: 64, n: 3072, k: 1536, variant: m64_unrolled}
  - {m: 256, n: 3072, k: 1536, variant: tiled_lds_quant}
  - {m: 256, n: 2880, k: 512, variant: tiled_lds_quant}
fallback: generic
