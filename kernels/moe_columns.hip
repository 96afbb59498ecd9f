// Mixture of experts for a few tokens, in as few as two launches.
//
// The second launch gives each workgroup some columns of y, and every tile. Its waves share out the
// tiles, and keep each pair's output in LDS, so the sum needs neither memory nor a launch.
//
//                        columns of w2, for all the experts
//   wave 0   tile 0, 16, ...  --.
//   wave 1   tile 1, 17, ...  ---+--> LDS [pair][columns] --> add each token's pairs --> y
#include "moe/gate_up.hpp"

namespace mxfp4::moe::columns {

using Op = Mfma<16>;

constexpr u32 kWaves = 16, kThreads = kWaves * kLanes;

// One group of K, for a tile of `MfmasM` by `MfmasN` MFMAs. Both operands go straight to registers.
template <class Dims, class Format, u32 MfmasM, u32 MfmasN>
struct Group {
  static constexpr u32 H = Dims::kHidden, I = Dims::kIntermediate, kSteps = core::kGroupSteps;
  Words4 a[kSteps][MfmasM][Format::kPieces], b[kSteps][MfmasN];
  Words2 a_scales[MfmasM];
  u32 b_scales;

  // K may end within the last group.
  static MXFP4_BLOCK u32 mask(u32 group, u32 block) {
    return I % 256 && group * kGroupBlocks + block >= I / kBlock ? kNowhere : 0;
  }

  MXFP4_BLOCK void load(const Call& call, Tile tile, u32 column, u32 group) {
    const Matrix w2(call.problem.w2, call.problem.w2_scale, tile.expert, H, I);
    const Buffer weights(w2.values, H * (I / 2)), h = call.h.value_buffer(I / 2 * Format::kPieces);
    b_scales = Buffer(w2.scales, H * scale_columns(I))
                   .load<u32>(4 * lane_id(), scale_offset(column & -32, group * kGroupBlocks, I));
    unroll<kSteps * MfmasN>([&](auto i) {
      constexpr u32 kFirst = i / MfmasN * Op::kBlocks;
      b[i / MfmasN][i % MfmasN] = weights.load<Words4>(
          16 * lane_id() | mask(group, kFirst + Op::lane_block()),
          weight_offset(column + i % MfmasN * 16, group * kGroupBlocks + kFirst, I));
    });
    unroll<MfmasM>([&](auto m) {
      const u32 row = 16 * m + Op::lane_row(), sorted = tile.first + row,
                absent = row < tile.count ? 0 : kNowhere;
      if (Format::kHasScales)
        a_scales[m] =
            call.h.scale_buffer(round_up(I, 256))
                .template load<Words2>(call.h.scale_at(sorted, group * kGroupBlocks) | absent);
      unroll<kSteps * Format::kPieces>([&](auto each) {
        constexpr u32 kStep = each / Format::kPieces, i = each % Format::kPieces;
        const u32 piece =
            kStep * Op::kBlocks * Format::kPieces + Format::piece(i, Op::lane_block());
        a[kStep][decltype(m)::value][i] = h.load<Words4>(
            sorted * call.h.row_bytes + 16 * piece | absent | mask(group, piece / Format::kPieces),
            group * 16 * kGroupBlocks * Format::kPieces);
      });
    });
  }

  MXFP4_BLOCK void multiply(Floats4 (&acc)[MfmasM][MfmasN], u32 column, u32 group) const {
    unroll<kSteps * MfmasM * MfmasN>([&](auto i) {
      constexpr u32 kStep = i / (MfmasM * MfmasN), n = i / MfmasM % MfmasN, m = i % MfmasM;
      // Past the end of K the values are zeros, but the scales may be anything.
      const u32 real = mask(group, kStep * Op::kBlocks + Op::lane_block()) ? 0 : ~0u;
      const u32 b_scale = b_scales >> 8 * (MfmasN == 1 ? column / 16 % 2 : 0) & real;
      Format::template accumulate<0, 2 * kStep + n>(
          acc[m][n], a[kStep][m], a_scales[m][kStep] >> 8 * Op::lane_block() & real, b[kStep][n],
          b_scale);
    });
  }
};

// A wave has `Groups` groups of K in flight.
template <class Dims, class Format, u32 BlockM, u32 BlockN, u32 Groups>
__global__ __launch_bounds__(kThreads) void down_and_sum(Call call) {
  constexpr u32 H = Dims::kHidden, kTopK = Dims::kTopK, kPairs = Dims::kTokens * kTopK;
  constexpr u32 kMfmasM = ceil_div(BlockM, 16), kMfmasN = BlockN / 16, kQuads = BlockN / 4;
  constexpr u32 kGroups = ceil_div(Dims::kIntermediate, 256);
  static_assert(kGroups % Groups == 0, "the groups in flight must divide K's");
  static_assert(most_tiles(kPairs, Dims::kExperts, BlockM) <= kThreads, "each lane holds one tile");
  __shared__ Words2 outputs[kPairs * kQuads];
  const u32 column = xcd_order(H / BlockN) * BlockN;

  // Lane l holds the wave's tile l. A pair that no expert here serves stays zero.
  const Words4 own = Buffer(call.sorted.tiles, sizeof(Tile) * call.tiles)
                         .load<Words4>(sizeof(Tile) * (wave_id<kWaves>() + kWaves * lane_id()));
  for (u32 i = thread_id(); i < call.h.rows * kQuads; i += kThreads) outputs[i] = {};
  lds_barrier();

  const u32 count = __builtin_popcountll(__builtin_amdgcn_ballot_w64(own[2]));
  for (u32 turn = 0; turn < count; ++turn) {
    const auto field = [&](int i) -> u32 { return __builtin_amdgcn_readlane(own[i], turn); };
    const Tile tile{field(0), field(1), field(2)};
    const Buffer sorted(call.sorted.rows + tile.first, sizeof(Row) * tile.count);
    Row rows[kMfmasM];
    Floats4 bias[kMfmasN], acc[kMfmasM][kMfmasN] = {};
    unroll<kMfmasM>(
        [&](auto m) { rows[m] = sorted.load<Row>(sizeof(Row) * (16 * m + Op::lane_row())); });
    unroll<kMfmasN>([&](auto n) {
      bias[n] = w2_bias(call.problem, tile.expert, column + 16 * n + Op::quad_column(0));
    });
#pragma nounroll
    for (u32 first = 0; first < kGroups; first += Groups) {
      Group<Dims, Format, kMfmasM, kMfmasN> groups[Groups];
      unroll<Groups>([&](auto i) { groups[i].load(call, tile, column, first + i); });
      pin_schedule();
      unroll<Groups>([&](auto i) { groups[i].multiply(acc, column, first + i); });
    }
    unroll<kMfmasM * kMfmasN>([&](auto i) {
      constexpr u32 m = i / kMfmasN, n = i % kMfmasN;
      // Or the compiler moves the MFMAs under this test, and sets only some lanes of their
      // operands.
      compute_now(acc[m][n]);
      if (16 * m + Op::lane_row() < tile.count)
        outputs[rows[m].pair * kQuads + 4 * n + Op::lane_block()] =
            to_bf16((acc[m][n] + bias[n]) * rows[m].weight);
    });
  }
  lds_barrier();

  const Buffer y(call.problem.y, 2 * call.problem.tokens * H);
  for (u32 i = thread_id(); i < call.problem.tokens * kQuads; i += kThreads) {
    const u32 token = i / kQuads, quad = i % kQuads;
    Floats4 sum = {};
    unroll<kTopK>([&](auto slot) {
      sum += __builtin_convertvector(
          __builtin_bit_cast(Vector<__bf16, 4>, outputs[(token * kTopK + slot) * kQuads + quad]),
          Floats4);
    });
    y.store(2 * (token * H + column + 4 * quad), to_bf16(sum));
  }
}

template <class GateUp, int BlockN, int Groups, class Whole>
void launch(const Whole& problem) {
  using Dims = typename GateUp::Dims;
  using Format = typename GateUp::Format;
  Workspace<Dims, Format, GateUp::kBlockM, false>::for_each_part(problem, [&](const Call& call) {
    GateUp::launch(call);
    hipLaunchKernelGGL((down_and_sum<Dims, Format, GateUp::kBlockM, BlockN, Groups>),
                       dim3(Dims::kHidden / BlockN), dim3(kThreads), 0, problem.queue, call);
  });
}

}  // namespace mxfp4::moe::columns
