// An unrolled loop whose loads run ahead of their use.
#pragma once

#include "blocks/basics.hpp"

namespace mxfp4 {

// Keeps Stages of Count items in flight: `load(i)` runs as soon as item i has registers.
template <int Count, int Stages, class Load>
class Prefetch {
 public:
  static constexpr int kStages = Stages < Count ? Stages : Count;

  MXFP4_BLOCK explicit Prefetch(Load load) : load_(load) {}

  // Issues the first loads. To order them among others, do it in parts.
  template <int First = 0, int End = kStages>
  MXFP4_BLOCK void start() {
    unroll<End, First>([&](auto i) { ring_[i] = load_(i); });
    if (First < End) pin_schedule();
  }

  // Item I, which `release<I>` then gives up for a later one.
  template <int I>
  MXFP4_BLOCK auto& item() {
    return ring_[I % kStages];
  }

  template <int I>
  MXFP4_BLOCK void release() {
    if constexpr (I + kStages < Count) {
      item<I>() = load_(I + kStages);
      pin_schedule();
    }
  }

  template <class Use>
  MXFP4_BLOCK void for_each(Use use) {
    unroll<Count>([&](auto i) {
      use(i, item<i>());
      release<i>();
    });
  }

 private:
  Load load_;
  std::invoke_result_t<Load, u32> ring_[kStages];
};

template <int Count, int Stages, class Load>
MXFP4_BLOCK Prefetch<Count, Stages, Load> prefetch(Load load) {
  return Prefetch<Count, Stages, Load>(load);
}

}  // namespace mxfp4
