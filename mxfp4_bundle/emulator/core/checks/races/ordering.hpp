// The happens-before order of one launch. Its edges are these, and nothing else orders two waves:
//   barrier         every wave learns what each knew, and what each had waited for;
//   signal          a wave that reads a flag or counter learns what its writers knew, once it has
//                   waited for that read. Each word has its own signal, so each lane's flag does;
//   buffer_wbl2     once waited for, the stores known to be issued have left the XCD's L2;
//   buffer_inv      what is known by then cannot be stale in the CU's L1.
#pragma once

#include "../../machine/observer.hpp"
#include "clock.hpp"

namespace gfx950 {

class Ordering {
 public:
  void start(const Workgroup& group) {
    for (const auto& wave : group.waves)
      waves_.claim(wave->slot) = {{GroupProgress(group.waves.size())}};
  }

  // Takes in whatever the wave has waited for since it was last asked.
  Clock& clock_of(const Wave& wave) {
    State& state = waves_[wave.slot];
    Clock& clock = state.clock;
    clock.siblings[wave.index].counters = wave.counters;
    std::erase_if(state.reads, [&](const Read& read) {
      if (read.sequence > wave.counters[read.counter].done) return false;
      clock.others.join(read.signal.known);
      if (const GroupProgress* ours = read.signal.known.find(wave.group->id))
        join(clock.siblings, *ours);
      if (read.signal.group == wave.group->id) clock.in_l1.join(read.signal.in_l1);
      return true;
    });
    std::erase_if(state.write_backs, [&](const WriteBack& write_back) {
      if (write_back.sequence > wave.counters[kVmCounter].done) return false;
      join(clock.siblings, write_back.effect);
      return true;
    });
    return clock;
  }

  void meet_at_barrier(const Workgroup& group) {
    Clock all{GroupProgress(group.waves.size())};
    for (const auto& wave : group.waves) all.join(clock_of(*wave));
    for (const auto& wave : group.waves) waves_[wave->slot].clock = all;
  }

  // For the write that the wave is issuing.
  Signal signal(const Wave& wave, CounterName counter) {
    const Clock& clock = clock_of(wave);
    GroupProgress ours = clock.siblings;
    // LDS serves a wave in order, so whoever sees this write sees those before it.
    Counter& lds = ours[wave.index].counters[kLdsCounter];
    if (counter == kLdsCounter) lds.done = lds.issued;
    Signal signal{wave.group->id, {wave.group->id, ours}, clock.in_l1};
    signal.known.join(clock.others);
    return signal;
  }

  // For the read that the wave is issuing.
  void hear(const Wave& wave, CounterName counter, const Signal& signal) {
    waves_[wave.slot].reads.push_back({counter, wave.counters[counter].issued, signal});
  }

  void write_back_l2(const Wave& wave) {
    GroupProgress effect = clock_of(wave).siblings;
    for (Progress& each : effect) each.written_back = each.counters[kVmCounter].issued;
    waves_[wave.slot].write_backs.push_back({wave.counters[kVmCounter].issued, effect});
  }

  void invalidate_l1(const Wave& wave) {
    Clock& clock = clock_of(wave);
    clock.in_l1.join(clock.others);
  }

 private:
  struct Read {
    CounterName counter;
    u32 sequence;
    Signal signal;
  };
  struct WriteBack {
    u32 sequence;
    GroupProgress effect;
  };
  struct State {
    Clock clock;
    std::vector<Read> reads;  // both in flight
    std::vector<WriteBack> write_backs;
  };

  Slots<State> waves_;
};

}  // namespace gfx950
