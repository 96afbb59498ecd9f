// Quantizes A once, into the workspace: row-major FP4 pairs, and then shuffled scales.
#include "blocks/layout.hpp"
#include "blocks/quantize.hpp"

namespace mxfp4::quantize_a {

constexpr u32 kThreads = 256;
constexpr u32 kBlockLanes = 2;  // that share a block, so that a quad of lanes reads one cache line

constexpr u32 scales_start(u32 m, u32 k) { return round_up(m * (k / 2), 256); }
constexpr u32 scale_bytes(u32 m, u32 k) { return round_up(m, 32) * scale_columns(k); }
constexpr u32 workspace_bytes(u32 m, u32 k) { return scales_start(m, k) + scale_bytes(m, k); }

// The grid covers the scales' padding too, which is set to 1.0 so that no NaN can enter a sum.
template <class Dims>
__global__ __launch_bounds__(kThreads) void quantize_rows(Problem problem) {
  constexpr u32 K = Dims::K, kRowParts = scale_columns(K) * kBlockLanes;
  const u32 m = rows_of<Dims>(problem),
            index = __builtin_amdgcn_workgroup_id_x() * kThreads + thread_id();
  const u32 row = index / kRowParts, part = index % kRowParts, block = part / kBlockLanes;
  const bool is_real = row < m && block < K / kBlock;
  const u32 first = row * K + part * (kBlock / kBlockLanes);

  const Buffer a(problem.a, 2 * m * K);
  const Buffer out(problem.workspace, workspace_bytes(m, K));
  const auto quantized = quantize(RawBlock<kBlockLanes>::load(a, is_real ? 2 * first : kNowhere));
  out.store(is_real ? first / 2 : kNowhere, quantized.values);
  out.store(scales_start(m, K) + scale_offset(row, block, K),
            uint8_t(is_real ? quantized.scale : 127));
}

template <class Dims>
void launch(const Problem& problem) {
  const dim3 grid(scale_bytes(problem.m, Dims::K) * kBlockLanes / kThreads);
  hipLaunchKernelGGL(quantize_rows<Dims>, grid, dim3(kThreads), 0, problem.queue, problem);
}

}  // namespace mxfp4::quantize_a
