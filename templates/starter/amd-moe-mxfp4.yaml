leaderboard: amd-moe-mxfp4
gpu: MI355X
shapes:
  # The benchmarks, whose geometric mean is the score.
  - {op: moe, tokens: 16, hidden: 7168, intermediate: 256, experts: 257, top_k: 9, shared: 1,
     variant: moe_columns, params: {rows: 16, fused: true, waves_n: 4, waves_k: 1, depth: 2, columns: 32, groups: 1}}
  - {op: moe, tokens: 128, hidden: 7168, intermediate: 256, experts: 257, top_k: 9, shared: 1,
     variant: moe_columns, params: {rows: 16, fused: false, waves_n: 4, waves_k: 1, depth: 2, columns: 32, groups: 1}}
  - {op: moe, tokens: 512, hidden: 7168, intermediate: 256, experts: 257, top_k: 9, shared: 1,
     variant: moe_columns, params: {rows: 32, fused: false, waves_n: 4, waves_k: 1, depth: 2, columns: 16, groups: 1}}
  - {op: moe, tokens: 16, hidden: 7168, intermediate: 512, experts: 33, top_k: 9, shared: 1,
     variant: moe_columns, params: {rows: 16, fused: true, waves_n: 4, waves_k: 2, depth: 2, columns: 32, groups: 2}}
  - {op: moe, tokens: 128, hidden: 7168, intermediate: 512, experts: 33, top_k: 9, shared: 1,
     variant: moe_columns, params: {rows: 32, fused: false, waves_n: 4, waves_k: 1, depth: 2, columns: 32, groups: 1}}
  - {op: moe, tokens: 512, hidden: 7168, intermediate: 512, experts: 33, top_k: 9, shared: 1,
     variant: moe_grouped, params: {rows: 128, fused: false, wave_columns: 32, waves_n: 8, waves_k: 1, depth: 2, down_columns: 64, down_waves: 8}}
  - {op: moe, tokens: 512, hidden: 7168, intermediate: 2048, experts: 33, top_k: 9, shared: 1,
     variant: moe_grouped, params: {rows: 160, fused: false, wave_columns: 32, waves_n: 8, waves_k: 1, depth: 3, down_columns: 32, down_waves: 8}}
  # The tests.
  - {op: moe, tokens: 8, hidden: 4096, intermediate: 1024, experts: 257, top_k: 9, shared: 1}
  - {op: moe, tokens: 32, hidden: 7168, intermediate: 2048, experts: 33, top_k: 9, shared: 1}
  - {op: moe, tokens: 128, hidden: 4096, intermediate: 1536, experts: 65, top_k: 7, shared: 1}
fallback: generic
