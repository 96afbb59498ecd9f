// Which groups of K a wave takes. A chunk is one group for each of the waves along K.
#pragma once

#include "blocks/matrix_a.hpp"

namespace mxfp4::core {

// A CU's loads return in order, so one that hits in L2 waits for any miss before it. If all the
// workgroups that share A or B miss on the same chunk, every load takes as long as a miss. With a
// Stagger, they take each four runs of that many chunks in different orders: each fetches its own
// run, and then finds the other three in L2.
template <class T, u32 Stagger>
class KIterator {
  static constexpr u32 kBlocks = T::K / kBlock, kGroups = ceil_div(kBlocks, kGroupBlocks);
  static_assert((Stagger & (Stagger - 1)) == 0, "the stagger must be a power of two");

 public:
  static constexpr u32 kChunks = ceil_div(kGroups, T::kWavesK* T::kSplitK);
  static constexpr bool kIsRagged = kBlocks % kGroupBlocks != 0;

  MXFP4_BLOCK explicit KIterator(const typename T::TileCoord& coord)
      : first_(coord.split * kChunks * T::kWavesK + coord.wave_k),
        order_((coord.row / T::kBlockM + coord.column / T::kBlockN) % 4 * Stagger) {}

  // For the scalar part of a load's offset. Past the wave's last group, the load gives zeros.
  MXFP4_BLOCK u32 offset(u32 chunk, u32 group_bytes) const {
    constexpr bool kIsEven = kGroups % (T::kWavesK * T::kSplitK) == 0;
    return chunk < kChunks && (kIsEven || group(chunk) < kGroups) ? group(chunk) * group_bytes
                                                                  : kNowhere;
  }

  // To set in a lane's part of it, since K may end within the last group.
  MXFP4_BLOCK u32 mask(u32 chunk, u32 block) const {
    return kIsRagged && group(chunk) == kGroups - 1 && block >= kBlocks % kGroupBlocks ? kNowhere
                                                                                       : 0;
  }

 private:
  MXFP4_BLOCK u32 group(u32 chunk) const {
    constexpr u32 kStaggered = Stagger ? kChunks & -(4 * Stagger) : 0;
    return first_ + (chunk < kStaggered ? chunk ^ order_ : chunk) * T::kWavesK;
  }

  const u32 first_, order_;
};

}  // namespace mxfp4::core
