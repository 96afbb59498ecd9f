// Replays the waves of one XCD's compute units against their pipelines and the memory behind them.
// Waves issue in order; each resource is the time at which it is next free. replay.py mirrors the
// structs.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;

constexpr double kSlot = 4;  // a wave issues at most one instruction in this many cycles
constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int kSimds = 4, kXcds = 8;
constexpr u32 kL1Lines = 256, kL2Lines = 32768, kDirtyLines = kL2Lines / 2;
constexpr u32 kMostVm = 63, kMostLgkm = 15;  // a full counter stalls its wave
constexpr u32 kQueuedAccesses = 12;          // that wait for L1 before the next one stalls its wave
constexpr double kLineBytes = 128, kL1BytesPerCycle = 64;

struct Parameters {
  double hbm_latency, infinity_cache_latency, l2_latency, l1_latency, lds_latency;
  double full_window_delay, busy_memory_cycles;
  double hbm_bytes_per_cycle, fabric_bytes_per_cycle, xcd_bytes_per_cycle, atomic_bytes_per_cycle;
  double write_cost, l1_line_cycles, fence_latency, fence_cycles;
  double barrier_cycles, code_line_cycles, taken_branch_cycles, wave_start_cycles, turnover_cycles;
};

enum Kind : u8 {
  kScalar,
  kBranch,
  kWait,
  kBarrier,
  kVector,
  kMatrix,
  kScalarLoad,
  kLoad,
  kStore,
  kAtomic,
  kWriteBack,
  kInvalidate,
  kLds,
  kEnd
};

struct Operation {
  u32 code_line;
  Kind kind;
  u8 cycles;
  bool is_coherent;  // sc1: a load skips L1, and a store writes through L2
  u8 vm_limit, lgkm_limit;
};

struct Step {
  u32 operation;
  u32 first_line;
  u16 lines, bytes, lds_cycles;
};

struct Buffer {
  // For each of its lines that the replayed CUs move, so many cross their XCD's link, the chip's
  // fabric and HBM's pins.
  float xcd_lines, fabric_lines, hbm_lines;
  float first_far, later_far;  // the share of fetches that wait for HBM, in the first lap and after
  bool is_written_through;     // by this launch, so it is in the Infinity Cache and not in L2
  bool stays_cached;           // from one lap to the next
};

// What a wave's time goes to, and then how long each resource is busy.
enum Activity { kIssuing, kPipeBusy, kMemoryWait, kLdsWait, kBarrierWait, kCodeFetch, kActivities };
enum Resource { kVectorUnit, kMatrixUnit, kLdsUnit, kL1Path, kFabric, kResources };

struct Segment {
  u32 wave, activity, operation;
  float start, end;
};

// The traced workgroups are started in order, lap after lap, until `starts` of them have run.
struct Job {
  const Operation* operations;
  const Step* steps;
  const u32* wave_starts;  // into steps, workgroup by workgroup, with the end last
  const u32* line_ids;
  const u32* line_buffers;
  const Buffer* buffers;
  u32 line_count, code_lines, units, waves_per_workgroup, resident, preloads_arguments;
  u32 workgroups, starts;
  double xcd_units;          // that work, of which `units` are replayed
  double last_share;         // of the chip's CUs that have work beside each one's last workgroup
  double* operation_cycles;  // these two may be null
  Segment* segments;         // of the first CU
  u32 segment_capacity, segment_count;
  double cycles, lines_filled, activities[kActivities], busy[kResources];
};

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

// Bandwidth that several CUs book, and not in order of time.
class SharedLink {
 public:
  // When a transfer that takes the link for `cycles` gets through.
  double book(double earliest, double cycles) {
    for (size_t period = earliest / kPeriod;; ++period) {
      if (period >= used_.size()) used_.resize(2 * period + 1);
      const double taken = std::min(cycles, kPeriod - used_[period]);
      used_[period] += taken;
      if ((cycles -= taken) <= 0) return std::max(earliest, period * kPeriod + used_[period]);
    }
  }

  // The share of about one trip to memory before `time` for which it was in use.
  double load(double time) const {
    const size_t end = time / kPeriod;
    double used = 0;
    for (size_t i = end - std::min(end, kRecent); i < std::min(end, used_.size()); ++i)
      used += used_[i];
    return used / (kRecent * kPeriod);
  }

 private:
  static constexpr double kPeriod = 128;
  static constexpr size_t kRecent = 8;
  std::vector<double> used_;
};

// A line as one wave sees it: each lap has lines of its own.
struct Line {
  u32 id;
  const Buffer& buffer;
  double far, share;
};

// The L2 that the replayed CUs share. The CUs that are not replayed run in step with them, and
// their traffic takes its turn on the links.
class Xcd {
 public:
  Xcd(Job& job, const Parameters& parameters)
      : job_(job),
        p_(parameters),
        lines_(job.line_count * ((job.starts - 1) / job.workgroups + 1)) {}

  size_t line_count() const { return lines_.size(); }

  // A request for a line that is already on its way waits for it. `window` is the share of its
  // CU's lines that are in flight: they return in order, so each waits for the slowest before it.
  double fetch(const Line& line, double time, double window, bool is_coherent) {
    Held& held = lines_[line.id];
    const bool is_new = held.ready == kNever;
    const bool is_handed_over = is_coherent && line.buffer.is_written_through;
    if (is_new || is_handed_over || filled_ - held.filled_by > kL2Lines) {
      const double trip = latency(is_new && !is_handed_over ? line.far : 0);
      const double load = std::max(own_link_.load(time), hbm_link_.load(time));
      const double delay = p_.full_window_delay * window * (trip - p_.l2_latency);
      // The queues that a busy memory builds are the same ones that a saturated link shows.
      const double queued = time + p_.busy_memory_cycles * load * load;
      held.ready = std::max(send(cost_of(line, 1), time), queued) + trip + delay;
      held.asked = time;
      filled_ += line.buffer.xcd_lines;
    } else if (time < held.asked) {  // replayed later, but it would have been first
      held.ready -= held.asked - time;
      held.asked = time;
    }
    held.filled_by = filled_;
    return std::max(held.ready, time + p_.l2_latency);
  }

  // When a store of `part` of a line is acknowledged. L2 holds plain ones back while it has room.
  double store(const Line& line, double time, double part, bool is_coherent) {
    const Cost cost = cost_of(line, part * p_.write_cost);
    if (is_coherent) return send(cost, time) + p_.infinity_cache_latency;
    if (dirty_lines_ >= kDirtyLines) return send(cost, time) + p_.l2_latency;
    dirty_lines_ += part * line.buffer.xcd_lines;
    dirty_cycles_ += cost.link;
    return time + p_.l2_latency;
  }

  // Atomics are done beyond L2, 64 bytes at a time, and every CU's count, shared line or not.
  double atomic(const Line& line, double time, double bytes) {
    const double units = job_.xcd_units / job_.units * kXcds * line.share;
    const double cycles = units * std::max(bytes, kLineBytes / 2) / p_.atomic_bytes_per_cycle;
    const double sent = send(cost_of(line, bytes / kLineBytes), time);
    const bool is_new = !std::exchange(lines_[line.id].is_added_to, true);
    return std::max(sent, atomic_link_.book(time, cycles)) + latency(is_new ? line.far : 0);
  }

  // L2 takes the fences of all its waves one at a time.
  double fence(double time, bool writes_back) {
    time = fence_link_.book(time, p_.fence_cycles * job_.xcd_units / job_.units);
    return (writes_back ? write_back(time) : time) + p_.fence_latency;
  }

  // When all that was dirty has left L2.
  double write_back(double time) {
    dirty_lines_ = 0;
    if (dirty_cycles_) clean_ = send({std::exchange(dirty_cycles_, 0), 0}, time);
    return std::max(time, clean_);
  }

 private:
  struct Held {
    double ready = kNever, asked = kNever;
    double filled_by = 0;  // `filled_`, when it was last used
    bool is_added_to = false;
  };
  struct Cost {
    double link, hbm;  // in cycles of each
  };

  double latency(double far) const {
    return std::lerp(p_.infinity_cache_latency, p_.hbm_latency, far);
  }

  Cost cost_of(const Line& line, double part) const {
    const Buffer& buffer = line.buffer;
    const double bytes = part * line.share * kLineBytes;
    return {bytes * std::max(buffer.xcd_lines / p_.xcd_bytes_per_cycle,
                             buffer.fabric_lines / p_.fabric_bytes_per_cycle),
            bytes * buffer.hbm_lines / p_.hbm_bytes_per_cycle};
  }

  double send(Cost cost, double time) {
    job_.busy[kFabric] += std::max(cost.link, cost.hbm) * job_.units;
    const double sent = own_link_.book(time, cost.link);
    return cost.hbm ? std::max(sent, hbm_link_.book(time, cost.hbm)) : sent;
  }

  Job& job_;
  const Parameters& p_;
  std::vector<Held> lines_;
  double filled_ = 0;  // lines that have entered this L2
  double dirty_lines_ = 0, dirty_cycles_ = 0, clean_ = 0;
  SharedLink own_link_, hbm_link_, atomic_link_, fence_link_;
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
