// The state of a wave and of its workgroup.
#pragma once

#include <array>
#include <memory>

#include "../isa/instruction.hpp"
#include "polling.hpp"

namespace gfx950 {

class Launch;
struct Workgroup;

// Memory operations take effect at once. Their numbers on a counter tell the checks which of them
// the hardware could still have in flight.
struct Counter {
  u32 issued = 0;
  u32 done = 0;

  void wait(u32 outstanding) { done = std::max(done, issued - std::min(outstanding, issued)); }
  bool operator==(const Counter&) const = default;
};

enum CounterName : u8 { kVmCounter, kLdsCounter, kSmemCounter, kCounters };
using Counters = std::array<Counter, kCounters>;

constexpr CounterName counter_of(Unit unit) {
  return unit == Unit::kVmem ? kVmCounter : unit == Unit::kLds ? kLdsCounter : kSmemCounter;
}

struct Wave {
  // A paused wave has let others in at an atomic. A waiting one is polling memory.
  enum State : u8 { kRunning, kPaused, kWaiting, kAtBarrier, kEnded, kStates };

  Launch* launch;
  Workgroup* group;
  int index;  // in the workgroup
  int slot;   // among all resident waves; observers index their own state by it
  State state;
  const Instruction* current;
  const Instruction* next;
  std::vector<const Instruction*> calls;  // that have not returned
  u64 executed;
  u32 mode;
  u8 indexed_operands;  // s_set_gpr_idx_on: src0, src1, src2, dst
  Counters counters;
  Polling polling;
  u64 state_at_poll;  // a digest of its registers
  OwnedRegion scratch;
  Registers regs;

  // A full counter stalls issue, so the oldest access has then returned (ROCm/rocm-systems 10926).
  // Earlier scalar loads prove nothing, since they return in any order.
  void make_room_for(const Instruction& in) {
    const int scalar = in.unit != Unit::kSmem ? 0 : std::min<int>(in.destination.reg.count, 2);
    counters[kVmCounter].wait(63);
    counters[kLdsCounter].wait(15 - scalar);
  }

  bool flushes_f32_denormals() const { return bits(mode, 4, 2) == 0; }

  u64 read(const Operand& scalar) const {
    if (scalar.kind != Operand::kRegister) return scalar.value;
    return scalar.reg.count > 1 ? regs.pair(scalar.reg.first) : regs.s[scalar.reg.first];
  }
  void write(const Operand& scalar, u64 value) {
    if (scalar.reg.count > 1) return regs.set_pair(scalar.reg.first, value);
    regs.s[scalar.reg.first] = value;
  }
};

struct Workgroup {
  u32 id;  // in dispatch order
  std::array<u32, 3> position;
  int slot;
  OwnedRegion lds;
  std::vector<std::unique_ptr<Wave>> waves;
};

}  // namespace gfx950
