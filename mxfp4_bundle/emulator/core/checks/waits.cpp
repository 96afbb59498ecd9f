// missing-wait: a register is used while the load into it may still be in flight.
#include "checks.hpp"

namespace gfx950 {
namespace {

class WaitCheck : public Observer {
 public:
  explicit WaitCheck(Launch& launch) : launch_(launch) {}

  void workgroup_starts(Workgroup& group) override {
    for (auto& wave : group.waves) loads_.claim(wave->slot) = {};
  }

  void before(Wave& wave, const Instruction& in) override {
    Loads& loads = loads_[wave.slot];
    for (RegisterRange range : in.reads) check(wave, loads, range, kCounters, "reads ");
    // Loads on one in-order counter may share a destination.
    const bool is_ordered = in.unit == Unit::kVmem || in.unit == Unit::kLds;
    for (RegisterRange range : in.writes) {
      if (!in.has(kFlat))
        check(wave, loads, range, is_ordered ? counter_of(in.unit) : kCounters, "overwrites ");
    }
    if (in.unit >= Unit::kSmem && !in.has(kFlat)) record(wave, in, counter_of(in.unit));
  }

  void access(Wave& wave, const Instruction& in, const Access& access) override {
    if (!in.has(kFlat)) return;
    // Only now is its counter known. Its other lanes may have just been recorded on the other.
    const CounterName counter = access.region->space == Space::kLds ? kLdsCounter : kVmCounter;
    const Loads& loads = loads_[wave.slot];
    if (loads[in.destination.reg.first].address != in.address)
      check(wave, loads, in.destination.reg, counter, "overwrites ");
    record(wave, in, counter);
  }

 private:
  struct Load {
    u32 sequence;
    u32 address : 30;
    u32 counter : 2;
  };
  using Loads = std::array<Load, kRegisters>;

  void record(const Wave& wave, const Instruction& in, CounterName counter) {
    const RegisterRange to = in.destination.reg;
    std::fill_n(&loads_[wave.slot][to.first], to.count,
                Load{wave.counters[counter].issued, in.address, counter});
  }

  void check(const Wave& wave, const Loads& loads, RegisterRange range, CounterName exempt,
             const char* verb) {
    for (int reg = range.first; reg < range.end(); ++reg) {
      const Load load = loads[reg];
      const Counter counter = wave.counters[load.counter];
      if (load.sequence <= counter.done || load.counter == exempt) continue;
      launch_.report(
          wave, "missing-wait", Severity::kError, -1,
          [&] {
            // The wait goes before this instruction, which has been counted already.
            const Instruction& in = *wave.current;
            const bool is_counted =
                in.unit >= Unit::kSmem && !in.has(kFlat) && counter_of(in.unit) == load.counter;
            const u32 later =
                load.counter == kSmemCounter ? 0 : counter.issued - load.sequence - is_counted;
            return verb + register_name(reg) +
                   " while a load into it may be in flight; it needs s_waitcnt " +
                   (load.counter == kVmCounter ? "vmcnt(" : "lgkmcnt(") + std::to_string(later) +
                   ")";
          },
          load.address);
      return;
    }
  }

  Launch& launch_;
  Slots<Loads> loads_;
};

}  // namespace

std::unique_ptr<Observer> check_waits(Launch& launch) {
  return std::make_unique<WaitCheck>(launch);
}

}  // namespace gfx950
