// Mixture of experts for batches and prefills: two grouped GEMMs, and a sum.
//
//   sort, quantize x --> gate and up, activate, quantize --> down, weigh --> add each token's pairs
#include "moe/gate_up.hpp"

namespace mxfp4::moe::grouped {

// The second GEMM's epilogue. Each pair has a row of its own, so no atomic is needed.
template <class T>
struct StoreOutputs {
  struct Shared {};

  static MXFP4_BLOCK void finish(const typename T::Sums& acc, Shared&, const DownTile<T>& tile,
                                 const Call& call) {
    const Buffer outputs(call.outputs, 2 * call.h.rows * T::N);
    Floats4 bias[T::kMfmasN];
    unroll<T::kMfmasN>([&](auto n) {
      bias[n] = w2_bias(call.problem, tile.tile.expert,
                        tile.coord.column + 16 * n + T::Op::quad_column(0));
    });
    unroll<T::kMfmasM * T::kMfmasN / 2>([&](auto i) {
      constexpr u32 m = 2 * i / T::kMfmasN, n = 2 * i % T::kMfmasN;
      if (m && 16 * m >= tile.tile.count) return;
      const u32 pair = tile.pairs[m];
      const float weight = tile.weights[m];
      const u32 column = tile.column(n / 2) + wide_column();
      const bool is_real =
          16 * m + T::Op::lane_row() < tile.tile.count && (T::N % T::kBlockN == 0 || column < T::N);
      outputs.store(
          is_real ? 2 * (pair * T::N + column) : kNowhere,
          to_wide_bf16((acc[m][n] + bias[n]) * weight, (acc[m][n + 1] + bias[n + 1]) * weight));
    });
  }
};

constexpr u32 kSumThreads = 256, kSumColumns = 8;

// A thread adds up eight columns of one token, in fp32 and in the order of its slots.
template <class Dims>
__global__ __launch_bounds__(kSumThreads) void sum_pairs(Call call) {
  constexpr u32 H = Dims::kHidden, kTopK = Dims::kTopK;
  using Floats = Vector<float, kSumColumns>;
  using Bf16s = Vector<__bf16, kSumColumns>;
  const u32 token = __builtin_amdgcn_workgroup_id_x() / ceil_div(H, kSumThreads * kSumColumns);
  const u32 column =
      (__builtin_amdgcn_workgroup_id_x() % ceil_div(H, kSumThreads * kSumColumns) * kSumThreads +
       thread_id()) *
      kSumColumns;
  const u32 expert = expert_of(call.problem, token * kTopK + lane_id() % kTopK, Dims::kExperts);
  const uint64_t served = __builtin_amdgcn_ballot_w64(expert < Dims::kExperts);
  const Buffer outputs(call.outputs + token * kTopK * H, 2 * kTopK * H);
  const u32 offset = column < H ? 2 * column : kNowhere;
  Bf16s parts[kTopK];
  unroll<kTopK>([&](auto slot) {
    parts[slot] = outputs.load<Bf16s>(offset | (served >> slot & 1 ? 0 : kNowhere), 2 * slot * H);
  });
  Floats sum = {};
  unroll<kTopK>([&](auto slot) { sum += __builtin_convertvector(parts[slot], Floats); });
  Buffer(call.problem.y + token * H, 2 * H).store(offset, __builtin_convertvector(sum, Bf16s));
}

template <class GateUp, int WaveColumns, int Waves, int Stages, class Whole>
void launch(const Whole& problem) {
  using Dims = typename GateUp::Dims;
  using Format = typename GateUp::Format;
  constexpr u32 kBlockM = GateUp::kBlockM, H = Dims::kHidden;
  using T = Tiling<mxfp4::Dims<kBlockM, H, Dims::kIntermediate>, 16, kBlockM, WaveColumns * Waves,
                   Waves, 1>;
  using Pipeline =
      core::Pipeline<Stages, (Waves == 8 && kBlockM * Format::kPieces >= 128 && T::K >= 1024), 0,
                     kCached, Format>;
  Workspace<Dims, Format, kBlockM, true>::for_each_part(problem, [&](const Call& call) {
    GateUp::launch(call);
    core::launch<T, DownTile<T>, core::PackedA, StoreOutputs<T>, Pipeline>(
        ExpertTile<T>::workgroups(call.tiles), call.h, problem.w2, problem.w2_scale, call,
        problem.queue);
    hipLaunchKernelGGL(sum_pairs<Dims>,
                       dim3(call.problem.tokens * ceil_div(H, kSumThreads * kSumColumns)),
                       dim3(kSumThreads), 0, problem.queue, call);
  });
}

}  // namespace mxfp4::moe::grouped
