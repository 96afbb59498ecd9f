// Mixture of experts of any shape, with its dimensions known only at run time. There is no sort:
// each pair reads its expert's weights for itself, so this suits only a token or two.
#include "blocks/wide_formats.hpp"
#include "moe/expert.hpp"

namespace mxfp4::moe::generic {

using Op = Mfma<16>;

constexpr u32 kWaves = 8;  // which take turns along K

// A block as bf16, with the values that it has in `Format`. So one MFMA serves every format.
template <class Format>
MXFP4_BLOCK RawBlock<> rounded(RawBlock<> raw, Rounding rounding) {
  if constexpr (Format::kHasScales) {
    const auto packed = Format::pack(raw, largest_magnitude(raw), rounding);
    const float scale = __builtin_bit_cast(float, packed.scale << 23);
    if constexpr (Format::kPieces == 1)
      unroll<4>([&](int i) { raw.pieces[i] = Bf16::widen(packed.values[i], packed.scale); });
    else
      unroll<16>([&](auto i) {
        raw.pieces[i / 4][i % 4] = __builtin_bit_cast(
            u32, __builtin_amdgcn_cvt_scalef32_pk_bf16_fp8(packed.values[i / 2], scale, i % 2));
      });
  }
  return raw;
}

// Adds the wave's part of a row of A times 16 of a matrix's rows, for each of `firsts`. The results
// are in the lanes of row 0.
template <class Format, int Count>
MXFP4_BLOCK void multiply(Floats4 (&acc)[Count], const uint16_t* row, Matrix matrix,
                          const u32 (&firsts)[Count], u32 n, u32 k, u32 first_step,
                          const Problem& problem) {
  const Buffer a(row, 2 * k), values(matrix.values, n * (k / 2)),
      scales(matrix.scales, n * scale_columns(k));
  for (u32 step = first_step; step * Op::kDepth < k; step += kWaves) {
    const u32 block = step * Op::kBlocks + Op::lane_block(),
              mask = block < k / kBlock ? 0 : kNowhere;
    const auto raw = RawBlock<>::load(a, Op::lane_row() ? kNowhere : 2 * kBlock * block);
    Words4 b[Count];
    u32 b_scales[Count];
    unroll<Count>([&](auto i) {
      b[i] = values.load<Words4>(weight_offset(firsts[i] + Op::lane_row(), block, k) | mask);
      b_scales[i] = scales.load<uint8_t>(scale_offset(firsts[i] + Op::lane_row(), block, k) | mask);
    });
    const auto block_of_a = rounded<Format>(raw, {problem.step_up, problem.tie_bits});
    unroll<Count>(
        [&](auto i) { Bf16::accumulate<0, 0>(acc[i], block_of_a.pieces, 0, b[i], b_scales[i]); });
  }
}

// True in the lanes that have the totals.
template <int Count>
MXFP4_BLOCK bool add_waves(Floats4 (&acc)[Count]) {
  __shared__ Floats4 parts[kWaves][Count][Op::kBlocks];
  if (!Op::lane_row())
    unroll<Count>([&](auto i) { parts[wave_id<kWaves>()][i][Op::lane_block()] = acc[i]; });
  lds_barrier();
  if (wave_id<kWaves>() || Op::lane_row()) return false;
  unroll<Count * kWaves, Count>(
      [&](auto i) { acc[i % Count] += parts[i / Count][i % Count][Op::lane_block()]; });
  return true;
}

// A workgroup computes 16 columns of one pair's h, into the workspace.
template <class Format>
__global__ __launch_bounds__(kWaves* kLanes) void gate_up(Problem problem) {
  const u32 width = problem.intermediate, pair = __builtin_amdgcn_workgroup_id_x() / (width / 16);
  const u32 first = __builtin_amdgcn_workgroup_id_x() % (width / 16) * 16;
  const u32 expert = __builtin_amdgcn_readfirstlane(expert_of(problem, pair, problem.experts));
  if (expert == problem.experts) return;
  const bool mixed = is_interleaved(problem);
  Floats4 acc[2] = {};
  multiply<Format>(acc, problem.x + pair / problem.top_k * problem.hidden,
                   {problem.w13, problem.w13_scale, expert, 2 * width, u32(problem.hidden)},
                   {first << mixed, mixed ? 2 * first + 16 : width + first}, 2 * width,
                   problem.hidden, wave_id<kWaves>(), problem);
  if (!add_waves(acc)) return;
  const u32 column = first + Op::quad_column(0);
  const Floats4 h = activate(problem, acc[0] + w13_bias(problem, expert, column),
                             acc[1] + w13_bias(problem, expert, width + column));
  static_cast<Words2*>(problem.workspace)[(pair * width + column) / 4] = to_bf16(h);
}

// A workgroup computes 16 columns of one token's y.
template <class Format>
__global__ __launch_bounds__(kWaves* kLanes) void down(Problem problem) {
  const u32 hidden = problem.hidden, token = __builtin_amdgcn_workgroup_id_x() / (hidden / 16);
  const u32 first = __builtin_amdgcn_workgroup_id_x() % (hidden / 16) * 16,
            column = first + Op::quad_column(0);
  Floats4 sum[1] = {};
  for (u32 slot = 0; slot < problem.top_k; ++slot) {
    const u32 pair = token * problem.top_k + slot, first_step = (wave_id<kWaves>() + slot) % kWaves;
    const u32 expert = __builtin_amdgcn_readfirstlane(expert_of(problem, pair, problem.experts));
    if (expert == problem.experts) continue;
    Floats4 acc[1] = {first_step ? Floats4{} : w2_bias(problem, expert, column)};
    multiply<Format>(acc,
                     static_cast<const uint16_t*>(problem.workspace) + pair * problem.intermediate,
                     {problem.w2, problem.w2_scale, expert, hidden, u32(problem.intermediate)},
                     {first}, hidden, problem.intermediate, first_step, problem);
    sum[0] += acc[0] * problem.topk_weights[pair];
  }
  if (add_waves(sum))
    reinterpret_cast<Words2*>(problem.y)[(token * hidden + column) / 4] = to_bf16(sum[0]);
}

template <class Format>
void launch_as(const Problem& p) {
  hipLaunchKernelGGL(gate_up<Format>, dim3(p.tokens * p.top_k * (p.intermediate / 16)),
                     dim3(kWaves * kLanes), 0, p.queue, p);
  hipLaunchKernelGGL(down<Format>, dim3(p.tokens * (p.hidden / 16)), dim3(kWaves * kLanes), 0,
                     p.queue, p);
}

inline void launch(const Problem& problem) {
  if constexpr (kIsLibrary) {
    if (!__builtin_strcmp(problem.inputs, "mxfp8")) return launch_as<Mxfp8>(problem);
    if (!__builtin_strcmp(problem.inputs, "bf16")) return launch_as<Bf16>(problem);
  }
  launch_as<Mxfp4>(problem);
}

}  // namespace mxfp4::moe::generic
