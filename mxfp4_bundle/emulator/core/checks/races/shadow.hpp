// For each dword of a region, the accesses that a later one may race with. Dwords that were used
// alike share one history, so an instruction is checked once for each history that it meets.
#pragma once

#include <ranges>
#include <span>

#include "clock.hpp"
#include "role.hpp"

namespace gfx950 {

// One instruction's access to some bytes of a dword, in an immutable list. Index 0 ends a list.
struct Use {
  u32 group;
  u32 instruction;
  u32 sequence;  // on `counter`
  u8 wave;
  CounterName counter;
  u8 bytes;  // a bit for each
  Role role;
  u32 signal = 0;  // 0 for none
  u32 next = 0;
  u32 next_unlike = 0;  // the next of another instruction
};

struct History {
  // The reads and updates since the last store, and all the stores of the value now held.
  std::array<u32, Role::kKinds> uses = {};
  bool was_heard = false;  // the last write has been read as a signal, and so has landed
};

class Shadow {
 public:
  void reset(u64 bytes) {
    dwords_ = bytes / 4 + 1;
    cells_ = zeroed<u32>(dwords_);
    histories.assign(1, {});
    uses.assign(1, {});
    signals.assign(1, {});
    is_written = false;
    tidy_at_ = dwords_ + kFewUses;
  }

  u32* cells() { return cells_.get(); }
  const u32* cells() const { return cells_.get(); }
  u64 dwords() const { return dwords_; }

  u32 prepend(Use use, u32 list) {
    const Use& next = uses[use.next = list];
    const bool is_alike = next.instruction == use.instruction && next.role == use.role;
    use.next_unlike = is_alike ? next.next_unlike : list;
    uses.push_back(use);
    return uses.size() - 1;
  }

  // The list, with these bytes taken out of every use.
  u32 without(u32 list, u8 bytes) {
    path_.clear();
    for (; list && bytes != 15; list = uses[list].next) path_.push_back(list);
    u32 kept = 0;
    for (u32 at : path_ | std::views::reverse) {
      Use use = uses[at];
      if (use.bytes &= ~bytes) kept = prepend(use, kept);
    }
    return kept;
  }

  // Drops what no dword refers to any more, once there is enough of it.
  void tidy() {
    if (uses.size() < tidy_at_) return;
    const auto old_histories = std::exchange(histories, std::vector<History>(1));
    const auto old_uses = std::exchange(uses, std::vector<Use>(1));
    const auto old_signals = std::exchange(signals, std::vector<Signal>(1));
    std::vector<u32> history_ids(old_histories.size()), use_ids(old_uses.size());
    const auto copy = [&](u32 list) {
      path_.clear();
      for (u32 at = list; at && !use_ids[at]; at = old_uses[at].next) path_.push_back(at);
      for (u32 at : path_ | std::views::reverse) {
        Use use = old_uses[at];
        if (use.signal) use.signal = add(old_signals[use.signal]);
        use_ids[at] = prepend(use, use_ids[use.next]);
      }
      return use_ids[list];
    };
    for (u32& cell : std::span(cells(), dwords_)) {
      if (!cell) continue;
      if (!history_ids[cell]) {
        History history = old_histories[cell];
        for (u32& list : history.uses) list = copy(list);
        history_ids[cell] = add(history);
      }
      cell = history_ids[cell];
    }
    tidy_at_ = 2 * uses.size() + dwords_ + kFewUses;
  }

  u32 add(const History& history) {
    histories.push_back(history);
    return histories.size() - 1;
  }
  u32 add(const Signal& signal) {
    signals.push_back(signal);
    return signals.size() - 1;
  }

  std::vector<History> histories;
  std::vector<Use> uses;
  std::vector<Signal> signals;
  bool is_written;

 private:
  static constexpr size_t kFewUses = 1 << 14;

  Zeroed<u32> cells_;  // indices of histories
  u64 dwords_;
  size_t tidy_at_;
  std::vector<u32> path_;
};

}  // namespace gfx950
