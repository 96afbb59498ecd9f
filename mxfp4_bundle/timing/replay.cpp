// Replays the waves of one XCD's compute units against their pipelines, LDS and L1. Waves issue in
// order; each resource is the time at which it is next free.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "job.hpp"
#include "memory.hpp"

namespace timing {
namespace {

constexpr double kSlot = 4;  // a wave issues at most one instruction in this many cycles
constexpr int kSimds = 4;
constexpr u32 kL1Lines = 256;
constexpr u32 kMostVm = 63, kMostLgkm = 15;  // a full counter stalls its wave
constexpr u32 kQueuedAccesses = 12;          // that wait for L1 before the next one stalls its wave
constexpr double kL1BytesPerCycle = 64;

// The completion times of the last operations on one counter, which complete in order.
struct Counter {
  std::array<double, 64> times = {};
  u32 issued = 0;

  void add(double time) {
    time = std::max(time, leaving(0));
    times[issued++ % times.size()] = time;
  }
  // When no more than `outstanding` remain.
  double leaving(u32 outstanding) const {
    return outstanding < issued ? times[(issued - 1 - outstanding) % times.size()] : 0;
  }
};

struct Wave {
  u32 number, next, end;
  int simd;
  double time;
  u32 lap;
  double share;  // of the chip's CUs that work beside it
  bool is_at_barrier = false;
  Counter vm, lds;
  double scalar_loads_done = 0;
  int segment = -1;
};

class ComputeUnit {
 public:
  // `started` counts the workgroups of the XCD: each goes to the first CU that has room.
  ComputeUnit(Job& job, const Parameters& parameters, Xcd& xcd, u32& started, bool draws)
      : job_(job),
        p_(parameters),
        xcd_(xcd),
        cached_(xcd.line_count()),
        code_ready_(job.code_lines, -1),
        waves_(job.resident * job.waves_per_workgroup),
        ready_(waves_.size(), kNever),
        started_(started),
        draws_(draws) {
    // Preloaded arguments come from the same cold memory, before any address can be formed.
    if (job.preloads_arguments) l1_free_ = p_.hbm_latency;
  }

  void start_workgroup(u32 slot, double time) {
    if (started_ == job_.starts) return;
    const u32 count = job_.waves_per_workgroup, lap = started_ / job_.workgroups;
    const double share = started_ + job_.units < job_.starts ? 1 : job_.last_share;
    for (u32 i = 0, index = slot * count; i < count; ++i, ++index) {
      const u32* steps = job_.wave_starts + started_ % job_.workgroups * count + i;
      ready_[index] = reserve(dispatch_free_, time, p_.wave_start_cycles);
      waves_[index] = {started_ * count + i, steps[0], steps[1], int(index % kSimds),
                       ready_[index],        lap,      share};
      // An empty kernel fetches its one line too, so the launch floor has paid for the first.
      code_ready_[job_.operations[job_.steps[steps[0]].operation].code_line] = 0;
    }
    ++started_;
  }

  // False once it has nothing left to do.
  bool run_until(double time) {
    for (;;) {
      const size_t index = std::ranges::min_element(ready_) - ready_.begin();
      if (ready_[index] > time) return ready_[index] != kNever;
      issue(index);
    }
  }

 private:
  struct Cached {
    float ready = 0;
    u32 fill = 0;  // its number among L1's fills; 0 if never
  };

  static double reserve(double& free, double earliest, double cycles) {
    const double start = std::max(free, earliest);
    free = start + cycles;
    return start;
  }

  // Moves the wave on to `until`, and books the time to its current instruction.
  void spend(Wave& wave, Activity activity, double until) {
    if (until <= wave.time) return;
    job_.activities[activity] += until - wave.time;
    if (job_.operation_cycles)
      job_.operation_cycles[job_.steps[wave.next].operation * kActivities + activity] +=
          until - wave.time;
    if (draws_) draw(wave, activity, until);
    wave.time = until;
  }

  void draw(Wave& wave, u32 activity, float until) {
    if (wave.segment >= 0 && job_.segments[wave.segment].activity == activity) {
      job_.segments[wave.segment].end = until;
    } else if (job_.segment_count < job_.segment_capacity) {
      job_.segments[wave.segment = job_.segment_count++] = {
          wave.number, activity, job_.steps[wave.next].operation, float(wave.time), until};
    } else {
      wave.segment = -1;
    }
  }

  // A wave that has stalled tries again, so that other waves reach the shared resources first.
  bool stalls(size_t index, Activity activity, double until) {
    if (until <= waves_[index].time) return false;
    spend(waves_[index], activity, ready_[index] = until);
    return true;
  }

  void issue(size_t index) {
    Wave& wave = waves_[index];
    const Step& step = job_.steps[wave.next];
    const Operation& op = job_.operations[step.operation];
    double& code = code_ready_[op.code_line];
    if (code < 0) code = wave.time + p_.code_line_cycles;
    if (stalls(index, kCodeFetch, code)) return;

    double cycles = kSlot;
    switch (op.kind) {
      case kScalar:
        spend(wave, kPipeBusy, reserve(scalar_free_[wave.simd], wave.time, kSlot));
        cycles = op.cycles;
        break;
      case kBranch:
        if (wave.next + 1 < wave.end && job_.steps[wave.next + 1].operation != step.operation + 1)
          cycles = p_.taken_branch_cycles;
        break;
      case kVector:
        spend(wave, kPipeBusy, reserve(vector_free_[wave.simd], wave.time, cycles = op.cycles));
        job_.busy[kVectorUnit] += cycles / kSimds;
        break;
      case kMatrix:
        if (stalls(index, kPipeBusy, matrix_free_[wave.simd])) return;
        spend(wave, kPipeBusy, reserve(vector_free_[wave.simd], wave.time, 2 * kSlot));
        matrix_free_[wave.simd] = wave.time + op.cycles;
        job_.busy[kMatrixUnit] += double(op.cycles) / kSimds;
        break;
      case kWait:
        spend(wave, kLdsWait, wave.lds.leaving(op.lgkm_limit));
        spend(wave, kMemoryWait,
              std::max(wave.vm.leaving(op.vm_limit), op.lgkm_limit ? 0 : wave.scalar_loads_done));
        break;
      case kScalarLoad:
        wave.scalar_loads_done = std::max(wave.scalar_loads_done, scalar_load(wave, step));
        break;
      case kLoad:
      case kStore:
      case kAtomic:
        if (stalls(index, kMemoryWait, wave.vm.leaving(kMostVm - 1))) return;
        spend(wave, kMemoryWait, queue_.leaving(kQueuedAccesses - 1));
        wave.vm.add(access(wave, step, op));
        break;
      case kWriteBack:
      case kInvalidate: {
        const double done = xcd_.fence(std::max(wave.time, l1_free_), op.kind == kWriteBack);
        if (op.kind == kInvalidate) l1_free_ = done, fills_before_fence_ = fills_;
        wave.vm.add(done);
        break;
      }
      case kLds:
        if (stalls(index, kLdsWait, wave.lds.leaving(kMostLgkm - 1))) return;
        wave.lds.add(use_lds(step, wave.time) + p_.lds_latency);
        break;
      case kBarrier:
        wave.is_at_barrier = true;
        return stop(index);
      case kEnd:
        spend(wave, kMemoryWait, wave.vm.leaving(0));
        cycles = 0;
        break;
    }
    spend(wave, kIssuing, wave.time + cycles);
    ready_[index] = wave.time;
    if (++wave.next == wave.end) stop(index);
  }

  // The wave has reached a barrier or its end. The last of its workgroup to do so moves them on.
  void stop(size_t index) {
    ready_[index] = kNever;
    const u32 slot = index / job_.waves_per_workgroup;
    const size_t first = slot * job_.waves_per_workgroup, end = first + job_.waves_per_workgroup;
    double time = 0;
    for (size_t i = first; i < end; ++i) {
      if (ready_[i] != kNever) return;
      time = std::max(time, waves_[i].time);
    }
    bool any_left = false;
    for (size_t i = first; i < end; ++i) {
      Wave& wave = waves_[i];
      if (!wave.is_at_barrier) continue;
      spend(wave, kBarrierWait, time + p_.barrier_cycles);
      wave.is_at_barrier = false;
      if (++wave.next < wave.end) ready_[i] = wave.time, any_left = true;
    }
    job_.cycles = std::max(job_.cycles, time);
    if (!any_left) start_workgroup(slot, time + p_.turnover_cycles);
  }

  double use_lds(const Step& step, double time) {
    const double cycles = std::max<double>(step.lds_cycles, 2);
    job_.busy[kLdsUnit] += cycles;
    return reserve(lds_free_, time, cycles) + cycles;
  }

  Line line_of(const Wave& wave, u32 index) const {
    const u32 id = job_.line_ids[index];
    const Buffer& buffer = job_.buffers[job_.line_buffers[id]];
    const u32 lap = buffer.stays_cached ? 0 : wave.lap;
    return {id + lap * job_.line_count, buffer, lap ? buffer.later_far : buffer.first_far,
            wave.share};
  }

  double scalar_load(const Wave& wave, const Step& step) {
    double done = wave.time + p_.l1_latency / 2;
    for (u32 i = 0; i < step.lines; ++i) {
      const Line line = line_of(wave, step.first_line + i);
      float& ready = cached_[line.id].ready;
      if (!ready) ready = xcd_.fetch(line, wave.time, 0, false);
      done = std::max<double>(done, ready);
    }
    return done;
  }

  // When the line is in L1. A miss needs room there, and holds up the queue until it has some.
  double load(const Line& line, double& time, bool is_coherent) {
    Cached& cached = cached_[line.id];
    if (is_coherent || cached.fill <= fills_before_fence_ || fills_ - cached.fill >= kL1Lines) {
      double& oldest = filled_at_[(fills_ + 1) % kL1Lines];
      time = std::max(time, oldest);
      l1_free_ = std::max(l1_free_, time);
      while (landed_ < fills_ && filled_at_[(landed_ + 1) % kL1Lines] <= time) ++landed_;
      const double window = double(fills_++ - landed_) / kL1Lines;
      oldest = reserve(fill_free_, xcd_.fetch(line, time, window, is_coherent), p_.l1_line_cycles);
      cached = {float(oldest), fills_};
      ++job_.lines_filled;
    }
    return cached.ready;
  }

  // L1 takes one access at a time, in order: 64 bytes or one line in each cycle.
  double access(const Wave& wave, const Step& step, const Operation& op) {
    const double cycles = std::max({step.bytes / kL1BytesPerCycle, double(step.lines), kSlot});
    double time = reserve(l1_free_, wave.time, cycles), done = time + p_.l1_latency;
    queue_.add(time);
    job_.busy[kL1Path] += cycles;
    for (u32 i = 0; i < step.lines; ++i) {
      const Line line = line_of(wave, step.first_line + i);
      const double bytes = std::min(double(step.bytes) / step.lines, kLineBytes);
      done = std::max(done, op.kind == kLoad ? load(line, time, op.is_coherent)
                            : op.kind == kStore
                                ? xcd_.store(line, time, bytes / kLineBytes, op.is_coherent)
                                : xcd_.atomic(line, time, bytes));
    }
    // A load to LDS takes its cycles of the banks, but no ds_read waits for its data. They are
    // booked now, as a later booking would shut LDS until then.
    if (step.lds_cycles) use_lds(step, wave.time);
    // Data returns in order, for the whole CU, through the same path.
    return op.kind == kLoad ? reserve(return_free_, done, cycles) + cycles : done;
  }

  Job& job_;
  const Parameters& p_;
  Xcd& xcd_;
  std::vector<Cached> cached_;
  std::vector<double> code_ready_;
  std::vector<Wave> waves_;
  std::vector<double> ready_;  // kNever for a wave that is at a barrier or has ended
  u32& started_;
  u32 fills_ = 0, landed_ = 0, fills_before_fence_ = 0;
  bool draws_;
  Counter queue_;
  std::array<double, kL1Lines> filled_at_ = {};
  std::array<double, kSimds> scalar_free_ = {}, vector_free_ = {}, matrix_free_ = {};
  double dispatch_free_ = 0, lds_free_ = 0, l1_free_ = 0, fill_free_ = 0, return_free_ = 0;
};

}  // namespace

extern "C" void replay(Job* job, const Parameters* parameters) {
  constexpr double kTurn = 64;  // cycles that a CU runs ahead of the others
  Xcd xcd(*job, *parameters);
  u32 started = 0;
  std::vector<ComputeUnit> units;
  for (u32 number = 0; number < job->units; ++number)
    units.emplace_back(*job, *parameters, xcd, started, job->segments && !number);
  for (u32 slot = 0; slot < job->resident; ++slot) {
    for (ComputeUnit& unit : units) unit.start_workgroup(slot, 0);
  }
  bool is_running = true;
  for (double time = kTurn; std::exchange(is_running, false); time += kTurn) {
    for (ComputeUnit& unit : units) is_running |= unit.run_until(time);
  }
  job->cycles = xcd.write_back(job->cycles);
  for (double& busy : job->busy) busy /= job->units;
}

}  // namespace timing
