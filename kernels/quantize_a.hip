// Quantizes A once, into the workspace: row-major FP4 pairs, and then their scales.
#include "blocks/layout.hpp"
#include "blocks/matrix_a.hpp"

namespace mxfp4::quantize_a {

constexpr u32 kThreads = 256;
constexpr u32 kBlockLanes = 2;  // that share a block, so that a quad of lanes reads one cache line

constexpr u32 threads_for(u32 rows, u32 k) { return rows * scale_columns(k) * kBlockLanes; }

// The part of thread `index`. Shuffled scales are for AMD's kernels, which read their padding too,
// so that is set to 1.0.
template <u32 K, class Format, bool ShufflesScales = false>
MXFP4_BLOCK void quantize_part(const MatrixA& a, void* workspace, u32 index) {
  constexpr u32 kPieces = Format::kPieces;
  const u32 row = index / threads_for(1, K), part = index % threads_for(1, K);
  const u32 block = part / kBlockLanes, column = part * (kBlock / kBlockLanes);
  const bool is_real = row < a.rows && block < K / kBlock;
  const auto raw = RawBlock<kBlockLanes>::load(a.value_buffer(2 * K),
                                               is_real ? row * a.row_bytes + 2 * column : kNowhere);
  const Buffer out(workspace, MatrixA::bytes(a.rows, K, kPieces));
  const u32 scale = ShufflesScales ? scale_offset(row, block, K)
                    : is_real
                        ? MatrixA::quantized_in(workspace, a.rows, K, kPieces).scale_at(row, block)
                        : kNowhere;
  a.with_quantizer<Format>([&](auto quantizer) {
    const auto quantized = quantizer(raw);
    out.store(is_real ? (row * (K / 2) + column / 2) * kPieces : kNowhere, quantized.values);
    out.store(MatrixA::scales_start(a.rows, K, kPieces) + scale,
              uint8_t(is_real ? quantized.scale : 127));
  });
}

template <u32 K, bool ShufflesScales>
__global__ __launch_bounds__(kThreads) void quantize_rows(MatrixA a, void* workspace) {
  a.rounding = {};
  quantize_part<K, Mxfp4, ShufflesScales>(
      a, workspace, __builtin_amdgcn_workgroup_id_x() * kThreads + thread_id());
}

template <class Dims, bool ShufflesScales = true>
void launch(const Problem& problem) {
  const u32 rows = ShufflesScales ? round_up(problem.m, 32) : problem.m;
  hipLaunchKernelGGL((quantize_rows<Dims::K, ShufflesScales>),
                     dim3(ceil_div(threads_for(rows, Dims::K), kThreads)), dim3(kThreads), 0,
                     problem.queue, MatrixA::of(problem, Dims::K), problem.workspace);
}

}  // namespace mxfp4::quantize_a
