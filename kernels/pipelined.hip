// The GEMM for real models' layers, from one row to a prefill: the core, over dense tiles.
//
// With Fused, each workgroup quantizes its own rows of A. Without it, a kernel of its own does that
// once, which pays when many workgroups read the same rows. An A that is already quantized needs
// neither.
#include "blocks/split_k.hpp"
#include "core/gemm.hpp"
#include "quantize_a.hip"

namespace mxfp4::pipelined {

// The scheduler: tiles in the order of `Tiling`.
template <class T>
struct DenseTile {
  using Call = Problem;
  static constexpr bool is_idle = false, kGathers = false;
  const uint8_t *b, *b_scale;
  typename T::TileCoord coord;

  MXFP4_BLOCK DenseTile(const uint8_t* b, const uint8_t* b_scale, MatrixA& a, Problem& problem)
      : b(b), b_scale(b_scale) {
    problem.m = a.rows, a.rounding = {};
    coord = T::coord(problem);
  }

  MXFP4_BLOCK u32 row_of_a(u32 row) const { return coord.row + row; }
  MXFP4_BLOCK u32 column(u32 pair) const { return coord.column + 32 * pair; }
};

// The epilogue: add up the parts of K, and store C.
template <class T, bool WideStores, Scope Cache>
struct StoreC {
  using Shared = WaveSums<T>;

  static MXFP4_BLOCK void finish(const typename T::Sums& acc, Shared& lds, const DenseTile<T>& tile,
                                 const Problem& problem) {
    const Output<T> output(problem, tile.coord);
    if constexpr (WideStores && T::kWavesK * T::kSplitK == 1)
      if (output.epilogue.is_plain()) return output.template store_wide<Cache>(acc);
    mxfp4::finish<T, true, Cache>(sum_waves<T>(acc, tile.coord, lds), tile.coord, problem, output);
  }
};

template <class T, bool Fused, class Pipeline, Scope CacheC = kCached, bool WideStores = true,
          class Call>
void launch(const Call& problem) {
  // The workspace holds the partial sums, and then quantized A.
  require_room<partials_bytes<T>() + !Fused * MatrixA::bytes(T::M, T::K), counters_needed<T>()>(
      problem);
  MatrixA a = MatrixA::of(problem, T::K);
  using Epilogue = StoreC<T, WideStores, CacheC>;
  const u32 workgroups = T::workgroups(problem.m);
  if constexpr (Fused) {
    if (!a.scales)
      return core::launch<T, DenseTile<T>, core::FusedA, Epilogue, Pipeline>(
          workgroups, a, problem.b, problem.b_scale, problem, problem.queue);
  } else if (!a.scales) {
    Problem rest = problem;
    rest.workspace = static_cast<uint8_t*>(problem.workspace) + partials_bytes<T>();
    quantize_a::launch<typename T::Dims, false>(rest);
    a = MatrixA::quantized_in(rest.workspace, problem.m, T::K);
  }
  if constexpr (kIsLibrary || !Fused)
    core::launch<T, DenseTile<T>, core::PackedA, Epilogue, Pipeline>(
        workgroups, a, problem.b, problem.b_scale, problem, problem.queue);
}

}  // namespace mxfp4::pipelined
