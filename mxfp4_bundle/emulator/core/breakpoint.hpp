// Records what one wave's chosen instructions read and wrote, the first time that it comes by.
#pragma once

#include <set>

#include "machine/launch.hpp"

namespace gfx950 {

// A kind, the instruction's address, the active lanes, and then: a register's number and its words;
// or the bytes of an access to LDS, and for each lane its offset and four words.
using Snapshot = std::vector<u64>;

class BreakpointWatcher : public Observer {
 public:
  BreakpointWatcher(const Breakpoint& breakpoint, std::vector<Snapshot>& snapshots)
      : breakpoint_(breakpoint),
        unseen_(breakpoint.addresses, breakpoint.addresses + breakpoint.count),
        snapshots_(snapshots) {}

  void before(Wave& wave, const Instruction& in) override {
    if (wave.group->id != breakpoint_.workgroup || u32(wave.index) != breakpoint_.wave) return;
    if (last_) record_results();
    if (!unseen_.erase(in.address)) return;
    last_ = wave.current;
    lanes_ = wave.regs.exec();
    wave_ = &wave;
    snapshots_.push_back({kInstruction, in.address, lanes_});
    record_registers(kRead, in.reads);
  }

  void access(Wave& wave, const Instruction&, const Access& access) override {
    if (last_ && &wave == wave_ && access.region->space == Space::kLds) accesses_.push_back(access);
  }

  void after_memory(Wave& wave, const Instruction&) override {
    if (&wave != wave_) return;
    for (const Access& access : std::exchange(accesses_, {})) {
      Snapshot& snapshot =
          snapshots_.emplace_back(Snapshot{access.kind == Access::kLoad ? kLdsRead : kLdsWritten,
                                           last_->address, access.lanes, u64(access.bytes)});
      for_lanes(access.lanes, [&](int lane) {
        u32 words[4] = {};
        std::memcpy(words, access.region->data + access.offset[lane], access.bytes);
        snapshot.push_back(access.offset[lane]);
        snapshot.insert(snapshot.end(), words, words + 4);
      });
    }
  }

 private:
  enum Kind : u64 { kInstruction, kRead, kWritten, kLdsRead, kLdsWritten };

  void record_results() {
    record_registers(kWritten, last_->writes);
    last_ = nullptr;
  }

  void record_registers(Kind kind, const std::vector<RegisterRange>& ranges) {
    for (RegisterRange range : ranges) {
      for (int reg = range.first; reg < range.end() && reg < kStaging; ++reg) {
        Snapshot& snapshot =
            snapshots_.emplace_back(Snapshot{kind, last_->address, lanes_, u64(reg)});
        const u32* words = reg < kVgpr ? wave_->regs.s + reg : wave_->regs.v(reg);
        snapshot.insert(snapshot.end(), words, words + (reg < kVgpr ? 1 : kLanes));
      }
    }
  }

  Breakpoint breakpoint_;
  std::set<u32> unseen_;
  std::vector<Snapshot>& snapshots_;
  const Wave* wave_ = nullptr;
  const Instruction* last_ = nullptr;  // whose results have yet to be recorded
  u64 lanes_ = 0;
  std::vector<Access> accesses_;
};

}  // namespace gfx950
