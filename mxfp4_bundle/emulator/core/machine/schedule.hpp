// The order in which workgroups and waves run. The chip promises none, so a seed chooses one.
#pragma once

#include <deque>

#include "types.hpp"

namespace gfx950 {

// Seed 0 runs everything in order and to its end. An odd seed starts with the last that the chip
// holds, and any other shuffles; both let another wave or workgroup in at atomics.
//
// Workgroups still reach the chip in order, as they do on the hardware, so one that waits for an
// earlier one can never starve it.
class Schedule {
 public:
  Schedule(u64 seed, u64 workgroups, u64 resident_limit)
      : seed_(seed), state_(seed), total_(workgroups), room_(resident_limit) {
    admit();
  }

  bool is_varied() const { return seed_; }
  bool can_start() const { return !admitted_.empty(); }

  // The oldest is the one that waiting workgroups are most likely to be waiting for.
  u32 start(bool wants_oldest) {
    auto chosen = admitted_.begin() + (wants_oldest ? 0 : first_of(admitted_.size()));
    // Neighbours run together in order and in reverse, so a shuffle is there to part them.
    for (int i = 0; i < 8 && shuffles() && !wants_oldest && *chosen - last_ + 1 <= 2; ++i)
      chosen = admitted_.begin() + first_of(admitted_.size());
    last_ = *chosen;
    admitted_.erase(chosen);
    return last_;
  }

  void workgroup_ended() {
    ++room_;
    admit();
  }

  // Who goes first of `count`, and who comes `step` places later.
  size_t first_of(size_t count) { return shuffles() ? draw() % count : seed_ ? count - 1 : 0; }
  size_t later(size_t first, size_t step, size_t count) const {
    return (first + (seed_ % 2 ? count - step : step)) % count;
  }

  bool switches_at_atomic() { return seed_ && (!shuffles() || draw() % 4); }

 private:
  bool shuffles() const { return seed_ && seed_ % 2 == 0; }

  void admit() {
    for (; room_ && next_ < total_; --room_) admitted_.push_back(next_++);
  }

  u64 draw() {  // SplitMix64
    u64 x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  u64 seed_, state_, total_, room_, next_ = 0;
  u32 last_ = 1u << 31;
  std::deque<u32> admitted_;  // on the chip, and not yet started here
};

}  // namespace gfx950
