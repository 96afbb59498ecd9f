leaderboard: amd-mxfp4-mm
gpu: MI355X
shapes:
  # The benchmarks, whose geometric mean is the score.
  - {m: 4, n: 2880, k: 512, variant: tiled_lds_quant, params: {rows: 4, wave_columns: 16, waves_n: 4, waves_k: 1}}
  - {m: 16, n: 2112, k: 7168, variant: m16_split_k, params: {split_k: 7, single_launch: true}}
  - {m: 32, n: 4096, k: 512, variant: tiled_lds_quant, params: {rows: 8, wave_columns: 16, waves_n: 4, waves_k: 1}}
  - {m: 32, n: 2880, k: 512, variant: tiled_lds_quant, params: {rows: 8, wave_columns: 16, waves_n: 4, waves_k: 1}}
  - {m: 64, n: 7168, k: 2048, variant: tiled_lds_quant, params: {rows: 16, wave_columns: 16, waves_n: 7, waves_k: 1}}
  - {m: 256, n: 3072, k: 1536, variant: tiled_lds_quant, params: {rows: 16, wave_columns: 32, waves_n: 6, waves_k: 1}}
  # The tests, which run the same kernels.
  - {m: 8, n: 2112, k: 7168, variant: m16_split_k, params: {split_k: 7, single_launch: true}}
  - {m: 16, n: 3072, k: 1536, variant: tiled_lds_quant, params: {rows: 4, wave_columns: 16, waves_n: 3, waves_k: 2}}
  - {m: 64, n: 3072, k: 1536, variant: tiled_lds_quant, params: {rows: 16, wave_columns: 16, waves_n: 3, waves_k: 2}}
  - {m: 256, n: 2880, k: 512, variant: tiled_lds_quant, params: {rows: 16, wave_columns: 32, waves_n: 6, waves_k: 1}}
fallback: generic
