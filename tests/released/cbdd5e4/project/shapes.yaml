# A project as release cbdd5e4 read it. Never edit this folder: later releases must open it as it is.
# The times in results.jsonl are made up.
target: leaderboard
shapes:
  - {m: 12, n: 64, k: 512, variant: my_kernel}
  - {m: 1-20, n: 192, k: 512, calls: 64}
  - {m: 3, n: 128, k: 512, variant: my_flagged}
  - {m: 4, n: 128, k: 512, variant: my_epilogue}
  - {m: 4, n: 256, k: 512, variant: tiled_lds_quant, params: {rows: 4, wave_columns: 16, waves_n: 4, waves_k: 1}}
  - {m: 5-16, n: 256, k: 1024, variant: pipelined, params: {fused: true, rows: 16, wave_columns: 32, waves_n: 2, waves_k: 2, split_k: 2, depth: 2, band: 0, b_cache: kNonTemporal, c_cache: kDevice, preload: false}}
  - {m: 70, n: 256, k: 512, variant: pipelined, params: {fused: false, rows: 64, wave_columns: 64, waves_n: 4, waves_k: 1, split_k: 1, depth: 2, band: 0, b_cache: kCached, c_cache: kCached, preload: false}}
  - {m: 42, n: 256, k: 512, variant: two_stage, params: {rows: 64, columns: 256, store_through_lds: true, band: 0}}
  - {m: 43, n: 256, k: 512, variant: aiter_tuned}
  - {m: 45, n: 256, k: 512, variant: generic}
fallback: error
