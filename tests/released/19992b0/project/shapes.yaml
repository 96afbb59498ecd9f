# A project as release 19992b0 read it. Later releases must open its shapes.yaml, its
# variants' templates and its results.jsonl as they are. Its C++ keeps to the promised blocks.
# The times in results.jsonl are made up.
leaderboard: amd-mxfp4-mm
gpu: MI355X
shapes:
  - {m: 12, n: 64, k: 512, variant: own_blocks, params: {single_launch: true}}
  - 1-20x192x512
  - {shape: 1x128x512, variant: own_calls}
  - {m: 2, n: 128, k: 512, variant: own_calls, params: {kernel: staged}}
  - {m: 3, n: 128, k: 512, variant: own_calls, params: {kernel: lds_pipeline}}
  - {m: 4, n: 128, k: 512, variant: own_calls, params: {kernel: two_stage}}
  - {m: 5, n: 128, k: 512, variant: own_calls, params: {kernel: generic}}
  - {m: 4, n: 256, k: 512, variant: m4_coop_quant, params: {rows: 4, columns: 32, waves: 4, block_lanes: 4}}
  - {m: 5, n: 256, k: 1024, variant: m16_split_k, params: {split_k: 2, columns: 64, waves: 4, single_launch: true}}
  - {m: 6, n: 256, k: 512, variant: m32_lds_reduce, params: {rows: 16, columns: 32, waves: 4, depth: 2}}
  - {m: 7, n: 256, k: 512, variant: m64_unrolled, params: {columns: 64, waves: 4, depth: 4}}
  - m: [8, 40]
    n: 256
    k: 512
    variant: m256_tiled
    params: {rows: 8, wave_columns: 16, waves_n: 4, waves_k: 1, block_lanes: 2, rounds: 3, depth: 8, band: 4, stagger: true}
  - {m: 41, n: 256, k: 512, variant: lds_pipeline, params: {mfma: 16, columns: 32, waves: 4, buffers: 3, b_through_lds: true, split_k: 1, single_launch: false}}
  - {m: 42, n: 256, k: 512, variant: two_stage, params: {rows: 32, columns: 128, store_through_lds: true, band: 0}}
  - {m: 43, n: 256, k: 512, variant: triton_fused, params: {block_m: 16, block_n: 64, block_k: 256, split_k: 2, stages: 1}}
  - {m: 44, n: 256, k: 512, variant: aiter_asm, params: {tile_m: 32, tile_n: 128}}
  - {m: 45, n: 256, k: 512, variant: generic}
fallback: error
