// The one interface through which checks and timing watch a launch.
#pragma once

#include "wave.hpp"

namespace gfx950 {

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void workgroup_starts(Workgroup&) {}
  // Launch stops calling this once it finds that an observer has not overridden it.
  virtual void before(Wave&, const Instruction&) { ignores_instructions = true; }
  // Called before the data moves.
  virtual void access(Wave&, const Instruction&, const Access&) {}
  // A load whose lanes missed every allocation, and whose fate depends on what uses the value.
  virtual void stray_load(Wave&, const Instruction&, const Access&, const std::string& /*what*/) {}
  // Called after a memory instruction only.
  virtual void after_memory(Wave&, const Instruction&) {}
  virtual void barrier_opens(Workgroup&) {}
  virtual void workgroup_ends(Workgroup&) {}

  bool ignores_instructions = false;
};

// An observer's state for each resident wave or workgroup.
template <class State>
class Slots {
 public:
  State& operator[](int slot) { return *states_[slot]; }
  // The slot's state, which is as the last occupant left it.
  State& claim(int slot) {
    if (size_t(slot) >= states_.size()) states_.resize(slot + 1);
    if (!states_[slot]) states_[slot] = std::make_unique<State>();
    return *states_[slot];
  }

 private:
  std::vector<std::unique_ptr<State>> states_;
};

}  // namespace gfx950
