// What one launch of mixture of experts leaves for the next.
#pragma once

#include "blocks/matrix_a.hpp"
#include "moe/sort.hpp"

namespace mxfp4::moe {

// The arguments of every kernel.
struct Call {
  Problem problem;
  Sorted sorted;
  u32 tiles;          // the most that this batch can have
  void* x;            // quantized
  MatrixA h;          // the activation's result, quantized, in the sorted order
  uint16_t* outputs;  // bf16 [pairs, hidden], each times its weight
};

template <class Dims, class Format, u32 BlockM, bool KeepsOutputs>
struct Workspace {
  static constexpr u32 H = Dims::kHidden, I = Dims::kIntermediate;
  // A batch whose outputs would outgrow 32-bit offsets is done in parts.
  static constexpr u32 kParts = 1 + 2ull * Dims::kTokens * Dims::kTopK * (H + I) / (3u << 29);
  static constexpr u32 kTokens = ceil_div(Dims::kTokens, kParts), kPairs = kTokens * Dims::kTopK;

  static constexpr u32 kRowsAt = sizeof(Tile) * most_tiles(kPairs, Dims::kExperts, BlockM);
  static constexpr u32 kXAt = round_up(kRowsAt + sizeof(Row) * kPairs, 256);
  static constexpr u32 kHAt =
      kXAt + Format::kHasScales * MatrixA::bytes(kTokens, H, Format::kPieces);
  static constexpr u32 kOutputsAt = kHAt + MatrixA::bytes(kPairs, I, Format::kPieces);
  static constexpr u32 kBytes = kOutputsAt + KeepsOutputs * 2 * kPairs * H;

  // Calls `run` with each part.
  template <class Whole, class Run>
  static void for_each_part(const Whole& whole, Run run) {
    require_room<kBytes, 0>(whole);
    uint8_t* const base = static_cast<uint8_t*>(whole.workspace);
    for (u32 first = 0; first < u32(whole.tokens); first += kTokens) {
      Problem part = whole;
      part.tokens = smaller(kTokens, whole.tokens - first);
      part.x += first * H, part.y += first * H;
      part.topk_ids += first * Dims::kTopK, part.topk_weights += first * Dims::kTopK;
      const u32 pairs = part.tokens * Dims::kTopK;
      run(Call{part,
               {reinterpret_cast<Tile*>(base), reinterpret_cast<Row*>(base + kRowsAt)},
               most_tiles(pairs, Dims::kExperts, BlockM),
               base + kXAt,
               MatrixA::quantized_in(base + kHAt, pairs, I, Format::kPieces),
               reinterpret_cast<uint16_t*>(base + kOutputsAt)});
    }
  }
};

}  // namespace mxfp4::moe
