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
  const uint8_t *b, *b_scale;
  typename T::Place place;

  MXFP4_BLOCK u32 row_of_a(u32 row) const { return place.row + row; }
  MXFP4_BLOCK u32 column(u32 pair) const { return place.column + 32 * pair; }
};

template <int Stages, bool Alternates = false, bool WideStores = false, Scope CacheB = kCached,
          Scope CacheC = kCached>
struct Schedule {
  static constexpr int kStages = Stages;
  static constexpr bool kAlternates = Alternates, kWideStores = WideStores;
  static constexpr Scope kCacheB = CacheB, kCacheC = CacheC;
};

template <class T, template <class, int> class LoaderA, class S>
__global__ __launch_bounds__(T::kThreads, kWavesForPlainRegisters) void gemm(const void* a_values,
                                                                             const uint8_t* b,
                                                                             const uint8_t* b_scale,
                                                                             int m, MatrixA a,
                                                                             Problem problem) {
  // These come first and apart, where kernarg preload can reach them.
  a.values = a_values, a.rows = problem.m = m, a.rounding = {};
  const DenseTile<T> tile{b, b_scale, T::place(problem)};
  core::gemm<T, LoaderA, S::kStages, S::kAlternates, S::kCacheB>(
      tile, a, [&](const auto& acc, auto& lds) {
        const Output<T> output(problem, tile.place);
        if constexpr (S::kWideStores && T::kWavesK * T::kSplitK == 1)
          if (output.epilogue.is_plain()) return output.template store_wide<S::kCacheC>(acc);
        finish<T, true, S::kCacheC>(sum_waves<T>(acc, tile.place, lds), tile.place, problem,
                                    output);
      });
}

template <class T, bool Fused, class S, class Call>
void launch(const Call& problem) {
  // The workspace holds the partial sums, and then quantized A.
  require_room<partials_bytes<T>() + !Fused * MatrixA::bytes(T::M, T::K), counters_needed<T>()>(
      problem);
  MatrixA a = MatrixA::of(problem, T::K);
  const auto multiply = [&](auto kernel) {
    hipLaunchKernelGGL(kernel, dim3(T::workgroups(problem.m)), dim3(T::kThreads), 0, problem.queue,
                       a.values, problem.b, problem.b_scale, problem.m, a, Problem(problem));
  };
  if constexpr (Fused) {
    if (!a.scales) return multiply(gemm<T, core::FusedA, S>);
  } else if (!a.scales) {
    Problem rest = problem;
    rest.workspace = static_cast<uint8_t*>(problem.workspace) + partials_bytes<T>();
    quantize_a::launch<typename T::Dims, false>(rest);
    a = MatrixA::quantized_in(rest.workspace, problem.m, T::K);
  }
  if constexpr (kIsLibrary || !Fused) multiply(gemm<T, core::QuantizedA, S>);
}

}  // namespace mxfp4::pipelined
