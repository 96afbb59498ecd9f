// Which groups of K a wave takes. A chunk is one group for each of the waves along K.
#pragma once

#include "blocks/matrix_a.hpp"

namespace mxfp4::core {

template <class T>
class KIterator {
  static constexpr u32 kBlocks = T::K / kBlock, kGroups = ceil_div(kBlocks, kGroupBlocks);

 public:
  static constexpr u32 kChunks = ceil_div(kGroups, T::kWavesK* T::kSplitK);
  static constexpr bool kIsRagged = kBlocks % kGroupBlocks != 0;

  MXFP4_BLOCK explicit KIterator(const typename T::Place& place)
      : first_(place.split * kChunks * T::kWavesK + place.wave_k) {}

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
  MXFP4_BLOCK u32 group(u32 chunk) const { return first_ + chunk * T::kWavesK; }

  const u32 first_;
};

}  // namespace mxfp4::core
