// One kernel launch: schedules its waves, carries out their memory accesses, and keeps findings.
#pragma once

#include <span>

#include "../isa/program.hpp"
#include "finding.hpp"
#include "hostcall.hpp"
#include "observer.hpp"
#include "schedule.hpp"

namespace gfx950 {

// The 64-byte kernel descriptor of the AMDHSA ABI.
struct Descriptor {
  u32 lds_bytes;
  u32 scratch_bytes;
  u32 kernarg_bytes;
  u32 reserved;
  i64 entry_offset;
  u32 more_reserved[5];
  u32 rsrc3, rsrc1, rsrc2;
  u16 properties;
  u16 preload;
  u32 padding;
};

// The instructions at which one wave is to be shown.
struct Breakpoint {
  const u32* addresses;
  u32 count;
  u32 workgroup;
  u32 wave;
};

// What Python asks for; ctypes mirrors it.
struct Dispatch {
  const Program* program;
  u64 descriptor;  // offset into the image
  u64 kernarg;     // address
  u64 packet;      // address of the HSA dispatch packet
  u32 grid[3];
  u32 block[3];
  u32 lds_bytes;       // static and dynamic
  u32 resident_limit;  // workgroups that the chip holds at once
  u64 stall_limit;     // instructions that may run with no wave ending
  const u32* sample;   // the workgroups to run, in order; null for all
  u32 sample_size;
  u32 wave_limit;       // instructions after which a sampled wave is cut off; 0 for none
  u32 skip_arithmetic;  // leave out the MFMAs' sums, when only the trace is wanted
  u32 fill_byte;        // the byte that fresh registers, LDS and scratch hold
  u64 schedule;         // its seed
  u32 threads;          // of the host, which change nothing but the speed
  u32 checks;
  u32 traces;
  Breakpoint breakpoint;

  u64 workgroups() const { return sample ? sample_size : u64{grid[0]} * grid[1] * grid[2]; }
};

// Consecutive workgroups.
struct Part {
  u64 first;
  u64 count;
};

// Thrown to end a part that cannot be run apart from the others; see parts.hpp.
struct Entangled {};

class Launch {
 public:
  Launch(const Dispatch& dispatch, GlobalMemory& memory, Hostcall& hostcall, u32 number, Part part);

  void watch(std::unique_ptr<Observer> observer) { observers_.push_back(std::move(observer)); }
  // False if a finding ended it early.
  bool run();
  // Gives up all but its counts and findings.
  void retire() { observers_.clear(), spare_.clear(); }

  const Dispatch& dispatch() const { return dispatch_; }
  const Program& program() const { return *dispatch_.program; }
  int vector_registers() const { return 8 * (bits(descriptor_.rsrc1, 0, 6) + 1); }
  Hostcall& hostcall() { return hostcall_; }
  std::array<u32, 3> position_of(u32 workgroup) const {
    const u32* grid = dispatch_.grid;
    return {workgroup % grid[0], workgroup / grid[0] % grid[1], workgroup / grid[0] / grid[1]};
  }
  u32 number() const { return number_; }
  bool is_whole() const { return part_.count == dispatch_.workgroups(); }
  u64 executed() const { return executed_; }
  // The most multiplications that the instructions run so far could have done.
  u64 products() const { return products_; }
  std::span<const Finding> findings() const { return findings_; }

  // Carries out an access whose `offset` holds addresses in `space`.
  void perform(Wave& wave, Space space, Access& access);
  void after_memory(Wave& wave);
  bool may_poll(const Instruction& in, const Access& access) const;
  void check_alignment(const Wave& wave, const Access& access, u64 lanes, bool are_masked);
  void check_dropped(const Wave& wave, const Access& access, u64 lanes, u64 base);

  // A finding at the wave's current instruction; `lane` is -1 for its first active lane.
  Finding locate(const Wave& wave, const char* kind, Severity severity, int lane) const;
  // Repeats at one instruction only count, so `describe` rarely runs.
  template <class Describe>
  void report(const Wave& wave, const char* kind, Severity severity, int lane, Describe describe,
              u32 related_address = kNoAddress) {
    const auto [entry, is_new] =
        seen_.try_emplace({wave.current->address, severity, kind}, findings_.size());
    if (!is_new) return void(++findings_[entry->second].count);
    Finding& finding = findings_.emplace_back(locate(wave, kind, severity, lane));
    finding.message = describe();
    finding.related_address = related_address;
  }
  void report(const Finding& finding) {
    const auto [entry, is_new] =
        seen_.try_emplace({finding.address, finding.severity, finding.kind}, findings_.size());
    if (is_new) return findings_.push_back(finding);
    findings_[entry->second].count += finding.count;
  }
  // Takes in what a part has counted and found.
  void absorb(const Launch& part);

 private:
  enum class Turn { kEnded, kWaits, kSwitches };
  struct Aborted {};

  Turn take_turn(Workgroup& group);
  void notice_synchronization(Wave& wave, const Access& access);
  bool may_give_up(Wave& wave);

  std::unique_ptr<Workgroup> start_workgroup(u32 id);
  void start_wave(Wave& wave);
  void run_slice(Wave& wave);
  void step(Wave& wave, const Instruction& in);

  void perform_global(Wave& wave, Access& access);
  void perform_private(Wave& wave, Region& region, u64 limit, u64 lane_stride, Access& access);
  void check_array(const Wave& wave, const Access& access);
  void move_data(Wave& wave, Access& access);
  void stray(Wave& wave, Access& access, u64 lanes, const Region* near, i64 offset, u64 size);

  const Dispatch& dispatch_;
  GlobalMemory& memory_;
  Hostcall& hostcall_;
  u32 number_;
  Part part_;
  Schedule schedule_;
  bool is_switching_ = false;
  int slice_ = 0;                // the instructions that the running wave has had in this turn
  std::map<u32, u64> patience_;  // by polling instruction, when it runs out
  Descriptor descriptor_;
  u32 scratch_bytes_;
  std::vector<std::unique_ptr<Observer>> observers_;
  std::deque<std::unique_ptr<Workgroup>> spare_;
  int slots_ = 0;
  u64 executed_ = 0;
  u64 products_ = 0;
  u64 stalled_for_ = 0;  // the weight of the instructions run since a wave last ended
  std::vector<Finding> findings_;
  std::map<std::tuple<u32, Severity, std::string_view>, size_t> seen_;
};

}  // namespace gfx950
