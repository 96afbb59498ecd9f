// The scaled FP4 MFMA with a Size x Size result: 16x16x128 or 32x32x64.
#pragma once

#include "blocks/basics.hpp"

namespace mxfp4 {

// Asked to leave room for two waves on a SIMD, the compiler keeps sums in ordinary registers, from
// which they need no copying.
constexpr int kWavesForPlainRegisters = 2;

template <int Size>
struct Mfma {
  static_assert(Size == 16 || Size == 32, "the MFMA is 16x16x128 or 32x32x64");
  static constexpr u32 kSize = Size;
  static constexpr u32 kBlocks = kLanes / Size;  // of K in one step
  static constexpr u32 kDepth = kBlocks * kBlock;
  static constexpr u32 kQuads = Size * Size / (4 * kLanes);  // runs of four results in a lane
  using Sums = Vector<float, 4 * kQuads>;

  // A lane supplies one block of one row, of A and of B alike.
  static MXFP4_WRAPPER u32 lane_row() { return lane_id() % Size; }
  static MXFP4_WRAPPER u32 lane_block() { return lane_id() / Size; }
  // Its results lie in that row of A, from this column on.
  static MXFP4_WRAPPER u32 quad_column(u32 quad) { return 4 * (quad * kBlocks + lane_block()); }

  // B goes in first, which transposes the result: a lane gets adjacent columns, and stores them
  // together. ByteA and ByteB choose the scale within its register, through op_sel.
  template <int ByteA = 0, int ByteB = 0>
  static MXFP4_WRAPPER void accumulate(Sums& acc, Words4 a, u32 a_scale, Words4 b, u32 b_scale) {
    constexpr int kFp4 = 4;
    if constexpr (Size == 16) {
      acc = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(widen(b), widen(a), acc, kFp4, kFp4,
                                                             ByteB, b_scale, ByteA, a_scale);
    } else {
      acc = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(widen(b), widen(a), acc, kFp4, kFp4,
                                                            ByteB, b_scale, ByteA, a_scale);
    }
  }

  static MXFP4_WRAPPER Floats4 quad(const Sums& acc, int index) {
    return {acc[4 * index], acc[4 * index + 1], acc[4 * index + 2], acc[4 * index + 3]};
  }

 private:
  // The builtin takes room for FP8; FP4 uses the first half.
  static MXFP4_WRAPPER Vector<int, 8> widen(Words4 words) {
    return {int(words[0]), int(words[1]), int(words[2]), int(words[3])};
  }
};

}  // namespace mxfp4
