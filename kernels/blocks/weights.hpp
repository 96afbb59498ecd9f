// Preshuffled B and its scales, read straight into MFMA operands.
#pragma once

#include "blocks/buffer.hpp"
#include "blocks/layout.hpp"
#include "blocks/mfma.hpp"

namespace mxfp4 {

// A wave's `MfmasN` tiles of columns. Its first step is a multiple of StepMultiple.
template <class Op, int MfmasN, int StepMultiple = 1>
class Weights {
  // With 16x16x128, a lane's scales for two tiles and two steps lie in one dword.
  static constexpr int kTilesInLoad = Op::kSize == 16 && MfmasN % 2 == 0 ? 2 : 1;
  static constexpr bool kStartsGroup = MfmasN * Op::kSize % 32 == 0;

 public:
  static constexpr int kSteps = Op::kSize == 16 && StepMultiple % 2 == 0 ? 2 : 1;  // in a fetch
  static constexpr int kScaleLoads = MfmasN / kTilesInLoad;

  struct Scales {
    u32 words[kScaleLoads];
    u32 first_tile;  // of the wave, if a word holds a neighbour's scales too

    // A shift, because LLVM 20.1 loses the builtin's op_sel. It fits in an MFMA's shadow.
    MXFP4_BLOCK u32 at(int step, int tile) const {
      const u32 byte = kSteps * kTilesInLoad == 1 ? 0 : 2 * step + (first_tile + tile) % 2;
      return words[tile / kTilesInLoad] >> 8 * byte;
    }
  };

  struct Fetched {
    Words4 values[kSteps][MfmasN];
    Scales scales;

    MXFP4_BLOCK void accumulate(typename Op::Sums (&acc)[MfmasN], int step, Words4 a,
                                u32 a_scale) const {
      unroll<MfmasN>([&](auto tile) {
        Op::accumulate(acc[tile], a, a_scale, values[step][tile], scales.at(step, tile));
      });
    }
  };

  // The lane's offsets, which need no kernel argument.
  struct Start {
    u32 values, scales, column, blocks_into_group;

    MXFP4_BLOCK Start(u32 k, u32 first_column, u32 step) : column(first_column) {
      // The scales' layout is additive from the start of a group of 8 blocks, or of 32 rows.
      const u32 block = step * Op::kBlocks, grouped = StepMultiple * Op::kBlocks % 8 ? 0 : block;
      const u32 row = Op::lane_row(), lane_block = Op::lane_block();
      values = (Op::kSize == 16 ? 16 * lane_id() : weight_offset(row, lane_block, k)) +
               column * (k / 2) + 256 * block;
      scales = (Op::kSize == 16 ? 4 * lane_id() : scale_offset(row, lane_block, k)) +
               (kStartsGroup ? column * scale_columns(k) : 0) + 32 * grouped;
      blocks_into_group = block - grouped;
    }
  };

  MXFP4_BLOCK Weights(const Problem& problem, u32 n, u32 k, Start start)
      : values(problem.b, n * (k / 2)),
        scales_(problem.b_scale, n * scale_columns(k)),
        k_(k),
        start_(start) {}

  MXFP4_BLOCK u32 value_offset(u32 tile) const {
    return start_.values + tile * Op::kSize * (k_ / 2);
  }

  // Steps count from the wave's first, and are the same in every lane.
  static MXFP4_BLOCK u32 step_offset(u32 step) { return step * Op::kBlocks * 256; }

  MXFP4_BLOCK Scales fetch_scales(u32 step) const {
    using Word = std::conditional_t<kSteps == 2, u32,
                                    std::conditional_t<kTilesInLoad == 2, uint16_t, uint8_t>>;
    const u32 along = kSteps == 2
                          ? 128 * step
                          : scale_offset(0, start_.blocks_into_group + step * Op::kBlocks, k_);
    Scales result;
    const u32 column = kStartsGroup ? 0 : start_.column;
    result.first_tile = column / Op::kSize;
    unroll<kScaleLoads>([&](auto i) {
      const u32 across = scale_offset(column + i * kTilesInLoad * Op::kSize, 0, k_) & -sizeof(Word);
      result.words[i] = scales_.load<Word>(start_.scales + across, along);
    });
    return result;
  }

  MXFP4_BLOCK Fetched fetch(u32 step) const {
    Fetched result;
    result.scales = fetch_scales(step);
    unroll<kSteps * MfmasN>([&](auto i) {
      result.values[i / MfmasN][i % MfmasN] = values.load<Words4>(
          value_offset(i % MfmasN) + step_offset(i / MfmasN), step_offset(step));
    });
    return result;
  }

  const Buffer values;

 private:
  const Buffer scales_;
  const u32 k_;
  const Start start_;
};

// A kernel's arguments come from cold memory. This holds back their first use until the offsets
// are ready, so that the arithmetic fills that wait and the loads go out as soon as it ends.
template <class Start>
MXFP4_WRAPPER void await_arguments(Problem& problem, u32 a_start, const Start& b_start) {
  asm(""
      : "+s"(problem.a), "+s"(problem.b), "+s"(problem.b_scale)
      : "v"(a_start), "v"(b_start.values), "v"(b_start.scales));
}

}  // namespace mxfp4
