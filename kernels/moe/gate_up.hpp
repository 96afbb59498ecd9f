// The first half of a layer of experts: sort, quantize x, multiply by gate and up, activate, and
// quantize again.
#pragma once

#include "blocks/wide_formats.hpp"
#include "moe/schedulers.hpp"
#include "quantize_a.hip"

namespace mxfp4::moe {

// The core's epilogue. It leaves h in its format, ready for the second GEMM.
template <class T, class Dims, class Format>
struct Activate {
  // A tall tile has registers for only 32 columns in a wave, so two neighbours share a block of h.
  static constexpr bool kIsPaired = T::kMfmasN == 2;
  static_assert(!kIsPaired || (T::kWavesK == 1 && T::kWavesN % 2 == 0 && T::kMfmasM % 2 == 0),
                "waves of 32 columns must pair up, and take all of K");
  using Shared =
      std::conditional_t<kIsPaired, Floats4[T::kWavesN][T::kMfmasM][kLanes], WaveSums<T>>;

  template <class Tile>
  static MXFP4_BLOCK void finish(const typename T::Sums& acc, Shared& lds, const Tile& tile,
                                 const Call& call) {
    const u32 wave_k = tile.coord.wave_k;
    if constexpr (kIsPaired) {
      // Each hands every other 16 rows to its neighbour.
      const u32 wave = tile.coord.wave_n, is_second = wave % 2;
      const auto pick = [&](Floats4 first, Floats4 second) { return is_second ? second : first; };
      unroll<T::kMfmasM>([&](auto i) {
        lds[wave ^ 1][i][lane_id()] = pick(acc[i | 1][i % 2], acc[i & -2][i % 2]);
      });
      lds_barrier();
      unroll<T::kMfmasM / 2>([&](auto i) {
        Floats4 sums[4];
        unroll<2>([&](auto n) {
          const Floats4 given = lds[wave][2 * i + n][lane_id()];
          sums[n] = pick(acc[2 * i][n], given), sums[2 + n] = pick(given, acc[2 * i + 1][n]);
        });
        store(sums, 2 * i + is_second, tile, call);
      });
    } else if constexpr (T::kWavesK == 1) {
      unroll<T::kMfmasM>([&](auto m) { store(acc[m], m, tile, call); });
    } else {
      // The waves along K add up, and each takes some of the MFMAs' rows.
      auto& parts = lds[tile.coord.wave_n];
      unroll<T::kQuads>([&](auto quad) { parts[quad][wave_k][lane_id()] = quad_of<T>(acc, quad); });
      lds_barrier();
      for (u32 m = T::kWavesK - 1 - wave_k; m < T::kMfmasM && 16 * m < tile.tile.count;
           m += T::kWavesK) {
        Floats4 sums[4];
        unroll<4>([&](auto n) {
          sums[n] = parts[4 * m + n][0][lane_id()];
          unroll<T::kWavesK, 1>([&](auto wave) { sums[n] += parts[4 * m + n][wave][lane_id()]; });
        });
        store(sums, m, tile, call);
      }
    }
    tile.publish();
  }

 private:
  // One block of h for each of 16 rows.
  template <class Tile>
  static MXFP4_BLOCK void store(const Floats4 (&sums)[4], u32 m, const Tile& tile,
                                const Call& call) {
    constexpr u32 I = Dims::kIntermediate;
    const Problem& problem = call.problem;
    if (16 * m >= tile.tile.count || tile.h_column() >= I) return;
    const bool mixed = is_interleaved(problem);
    const Floats4 gates[] = {sums[0], mixed ? sums[2] : sums[1]},
                  ups[] = {mixed ? sums[1] : sums[2], sums[3]};
    Floats4 h[2];
    unroll<2>([&](auto i) {
      const u32 column = tile.h_column() + 16 * i + T::Op::quad_column(0),
                expert = tile.tile.expert;
      h[i] = activate(problem, gates[i] + w13_bias(problem, expert, column),
                      ups[i] + w13_bias(problem, expert, I + column));
    });

    // A row's block is shared by four lanes that are 16 apart.
    const RawBlock<4> raw{to_wide_bf16(h[0], h[1])};
    u32 largest = largest_magnitude</*AreAdjacent=*/false>(raw);
    const auto near = __builtin_amdgcn_permlane16_swap(largest, largest, false, false);
    largest = __builtin_elementwise_max(near[0], near[1]);
    const auto far = __builtin_amdgcn_permlane32_swap(largest, largest, false, false);
    largest = __builtin_elementwise_max(far[0], far[1]);
    const auto packed = Format::pack(raw, largest, {problem.step_up, problem.tie_bits});

    const u32 row = 16 * m + T::Op::lane_row(), sorted = tile.tile.first + row;
    const u32 mask = row < tile.tile.count ? 0 : kNowhere, column = tile.h_column() + wide_column();
    call.h.value_buffer(I / 2 * Format::kPieces)
        .store(sorted * call.h.row_bytes + column / 2 * Format::kPieces | mask, packed.values);
    if (Format::kHasScales)
      call.h.scale_buffer(I).store(call.h.scale_at(sorted, column / kBlock) | mask,
                                   uint8_t(packed.scale));
  }
};

constexpr u32 kSortThreads = 1024;

// The first workgroup sorts, and the others quantize x.
template <class Dims, class Format, u32 BlockM>
__global__ __launch_bounds__(kSortThreads) void sort_and_quantize(MatrixA x, Call call) {
  const u32 workgroup = __builtin_amdgcn_workgroup_id_x();
  if (workgroup == 0)
    return sort_all<Dims::kTokens * Dims::kTopK, Dims::kExperts, BlockM, kSortThreads>(call.problem,
                                                                                       call.sorted);
  x.is_half = false;
  if constexpr (Format::kHasScales)
    quantize_a::quantize_part<Dims::kHidden, Format>(x, call.x,
                                                     (workgroup - 1) * kSortThreads + thread_id());
}

// With Fused it is one launch, in which each workgroup sorts and quantizes for itself.
template <class Dims_, class Format_, int BlockM, int WaveColumns, int WavesN, int WavesK,
          int Stages, bool Fused>
struct GateUp {
  using Dims = Dims_;
  using Format = Format_;
  static constexpr u32 kBlockM = BlockM, H = Dims::kHidden;
  using T = Tiling<mxfp4::Dims<BlockM, 2 * Dims::kIntermediate, H>, 16, BlockM,
                   WaveColumns * WavesN, WavesN, WavesK>;

  static void launch(const Call& call) {
    const Problem& problem = call.problem;
    MatrixA x{problem.x, u32(problem.tokens), 2 * H};
    x.rounding = {problem.step_up, problem.tie_bits};
    if constexpr (!Fused) {
      const u32 threads = Format::kHasScales * quantize_a::threads_for(problem.tokens, H);
      hipLaunchKernelGGL((sort_and_quantize<Dims, Format, BlockM>),
                         dim3(1 + ceil_div(threads, kSortThreads)), dim3(kSortThreads), 0,
                         problem.queue, x, call);
      if (Format::kHasScales) x = MatrixA::quantized_in(call.x, problem.tokens, H, Format::kPieces);
    }
    if constexpr (Fused && Format::kHasScales)
      multiply<core::FusedA>(x, call);
    else
      multiply<core::PackedA>(x, call);
  }

 private:
  template <template <class, class, class> class LoaderA>
  static void multiply(const MatrixA& x, const Call& call) {
    using Pipeline = core::Pipeline<Stages, (T::kWaves == 8 && BlockM * Format::kPieces >= 128), 0,
                                    kCached, Format>;
    core::launch<T, GateUpTile<T, Dims, Fused>, LoaderA, Activate<T, Dims, Format>, Pipeline>(
        ExpertTile<T>::workgroups(call.tiles), x, call.problem.w13, call.problem.w13_scale, call,
        call.problem.queue);
  }
};

}  // namespace mxfp4::moe
