// Replays the waves of one XCD's compute units against their pipelines and the memory behind them.
// Waves issue in order; each resource is the time at which it is next free. replay.py mirrors the
// structs.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <list>
#include <vector>

namespace {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;

constexpr double kSlot = 4;  // a wave issues at most one instruction in this many cycles
constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int kSimds = 4;
constexpr u32 kL1Lines = 256, kL2Lines = 32768;
constexpr u32 kQueuedAccesses = 12;  // that wait for L1 before the next one stalls its wave
constexpr double kLineBytes = 128, kL1BytesPerCycle = 64;

struct Parameters {
  double hbm_latency, hbm_bytes_per_cycle, xcd_bytes_per_cycle, l1_line_cycles, lds_latency;
  double barrier_cycles, code_line_cycles;
  double infinity_cache_latency, l2_latency, l1_latency, taken_branch_cycles, wave_start_cycles,
      fence_cycles;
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
  kFence,
  kLds,
  kEnd
};

struct Operation {
  u32 code_line;
  Kind kind;
  u8 cycles;
  bool is_coherent;  // goes past L1 and L2
  u8 vm_limit, lgkm_limit;
};

struct Step {
  u32 operation;
  u32 first_line;
  u16 lines, bytes, lds_cycles;
};

// For each such line that the replayed CUs fetch, their XCD and the chip fetch this many.
struct Line {
  float xcd_lines, chip_lines;
  float from_hbm;  // the share of them that the Infinity Cache does not hold
};

// What a wave's time goes to, and then how long each resource is busy.
enum Activity { kIssuing, kPipeBusy, kMemoryWait, kLdsWait, kBarrierWait, kCodeFetch, kActivities };
enum Resource { kVectorUnit, kMatrixUnit, kLdsUnit, kL1Path, kFabric, kResources };

struct Segment {
  u32 wave, activity, operation;
  float start, end;
};

struct Job {
  const Operation* operations;
  const Step* steps;
  const u32* wave_starts;  // into steps, workgroup by workgroup, with the end last
  const u32* unit_starts;  // into the workgroups, likewise
  const u32* line_ids;
  const u32* line_buffers;
  const Line* buffers;
  u32 line_count, code_lines, units, waves_per_workgroup, resident, preloads_arguments;
  u32 is_later_round;        // so the code and the arguments are in their caches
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

 private:
  static constexpr double kPeriod = 128;
  std::vector<double> used_;
};

// The L2 that the replayed CUs share. The CUs that are not replayed run in step with them, and
// their traffic takes its turn on the links.
class Xcd {
 public:
  Xcd(Job& job, const Parameters& parameters)
      : job_(job), p_(parameters), ready_(job.line_count, kNever) {}

  double send(u32 id, double time, double part) {
    const Line& line = job_.buffers[job_.line_buffers[id]];
    const double xcd = part * line.xcd_lines * kLineBytes / p_.xcd_bytes_per_cycle;
    const double chip = part * line.chip_lines * kLineBytes / p_.hbm_bytes_per_cycle;
    job_.busy[kFabric] += std::max(xcd, chip) * job_.units;
    time = std::max(own_link_.book(time, xcd), chip_link_.book(time, chip));
    job_.cycles = std::max(job_.cycles, time);
    return time;
  }

  // A request for a line that is already on its way waits for it.
  double fetch(u32 id, double time, bool is_coherent) {
    const Line& line = job_.buffers[job_.line_buffers[id]];
    const bool is_evicted = ready_[id] != kNever && filled_ - filled_by_[id] > kL2Lines;
    if (ready_[id] == kNever || is_coherent || is_evicted) {
      const double far = is_coherent || is_evicted ? 0 : line.from_hbm;
      ready_[id] = send(id, time, 1) + std::lerp(p_.infinity_cache_latency, p_.hbm_latency, far);
      asked_[id] = time;
      filled_ += line.xcd_lines;
    } else if (time < asked_[id]) {  // replayed later, but it would have been first
      ready_[id] -= asked_[id] - time;
      asked_[id] = time;
    }
    filled_by_[id] = filled_;
    return std::max(ready_[id], time + p_.l2_latency);
  }

 private:
  Job& job_;
  const Parameters& p_;
  std::vector<double> ready_, asked_ = ready_;
  double filled_ = 0;                       // lines that have entered this L2
  std::vector<double> filled_by_ = ready_;  // that count, when each line was last used
  SharedLink own_link_, chip_link_;
};

class ComputeUnit {
 public:
  ComputeUnit(Job& job, const Parameters& parameters, Xcd& xcd, u32 number)
      : job_(job),
        p_(parameters),
        xcd_(xcd),
        cached_(job.line_count),
        code_ready_(job.code_lines, job.is_later_round ? 0 : -1),
        waves_(job.resident * job.waves_per_workgroup),
        ready_(waves_.size(), kNever),
        started_(job.unit_starts[number]),
        workgroups_end_(job.unit_starts[number + 1]),
        draws_(job.segments && !number) {
    // Preloaded arguments come from the same cold memory, before any address can be formed.
    if (job.preloads_arguments && !job.is_later_round) l1_free_ = p_.hbm_latency;
    for (u32 slot = 0; slot < job_.resident; ++slot) start_workgroup(slot, 0);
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

  void start_workgroup(u32 slot, double time) {
    if (started_ == workgroups_end_) return;
    for (u32 i = 0, index = slot * job_.waves_per_workgroup; i < job_.waves_per_workgroup;
         ++i, ++index) {
      const u32 number = started_ * job_.waves_per_workgroup + i;
      ready_[index] = reserve(dispatch_free_, time, p_.wave_start_cycles);
      waves_[index] = {number, job_.wave_starts[number], job_.wave_starts[number + 1],
                       int(index % kSimds), ready_[index]};
      // An empty kernel fetches its one line too, so the launch floor has paid for the first.
      code_ready_[job_.operations[job_.steps[waves_[index].next].operation].code_line] = 0;
    }
    ++started_;
  }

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

  // Returns early after a stall, so that other waves reach the shared resources first.
  void issue(size_t index) {
    Wave& wave = waves_[index];
    const Step& step = job_.steps[wave.next];
    const Operation& op = job_.operations[step.operation];
    double& code = code_ready_[op.code_line];
    if (code < 0) code = wave.time + p_.code_line_cycles;
    if (code > wave.time) {
      spend(wave, kCodeFetch, code);
      return void(ready_[index] = wave.time);
    }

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
        if (matrix_free_[wave.simd] > wave.time) {
          spend(wave, kPipeBusy, matrix_free_[wave.simd]);
          return void(ready_[index] = wave.time);
        }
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
        wave.scalar_loads_done = std::max(wave.scalar_loads_done, scalar_load(step, wave.time));
        break;
      case kLoad:
      case kStore:
        spend(wave, kMemoryWait, queue_.leaving(kQueuedAccesses - 1));
        wave.vm.add(access(step, op, wave.time));
        break;
      case kFence:
        wave.vm.add(std::max(wave.time, wave.vm.leaving(0)) + p_.fence_cycles);
        break;
      case kLds:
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
    if (!any_left) start_workgroup(slot, time);
  }

  double use_lds(const Step& step, double time) {
    const double cycles = std::max<double>(step.lds_cycles, 2);
    job_.busy[kLdsUnit] += cycles;
    return reserve(lds_free_, time, cycles) + cycles;
  }

  double scalar_load(const Step& step, double time) {
    double done = time + p_.l1_latency / 2;
    for (u32 i = 0; i < step.lines && !job_.is_later_round; ++i) {
      const u32 id = job_.line_ids[step.first_line + i];
      if (!cached_[id].ready) cached_[id].ready = xcd_.fetch(id, time, false);
      done = std::max<double>(done, cached_[id].ready);
    }
    return done;
  }

  // L1 takes one access at a time, in order: 64 bytes or one line in each cycle.
  double access(const Step& step, const Operation& op, double time) {
    const double cycles = std::max({step.bytes / kL1BytesPerCycle, double(step.lines), kSlot});
    time = reserve(l1_free_, time, cycles);
    queue_.add(time);
    job_.busy[kL1Path] += cycles;
    double done = time + p_.l1_latency;
    for (u32 i = 0; i < step.lines; ++i) {
      const u32 id = job_.line_ids[step.first_line + i];
      Cached& line = cached_[id];
      if (op.kind == kStore) {
        const double sent = xcd_.send(id, time, step.bytes / (kLineBytes * step.lines));
        done = std::max(done,
                        op.is_coherent ? sent + p_.infinity_cache_latency : time + p_.l2_latency);
        continue;
      }
      if (op.is_coherent || !line.fill || fills_ - line.fill >= kL1Lines) {
        // A miss needs a line of L1, and holds up the queue until the oldest has been filled.
        double& oldest = filled_at_[++fills_ % kL1Lines];
        time = std::max(time, oldest);
        l1_free_ = std::max(l1_free_, time);
        oldest = reserve(fill_free_, xcd_.fetch(id, time, op.is_coherent), p_.l1_line_cycles);
        line = {float(oldest), fills_};
        ++job_.lines_filled;
      }
      done = std::max<double>(done, line.ready);
    }
    if (step.lds_cycles) use_lds(step, time);
    // Data returns in order, for the whole CU, through the same path.
    return op.kind == kStore ? done : reserve(return_free_, done, cycles) + cycles;
  }

  Job& job_;
  const Parameters& p_;
  Xcd& xcd_;
  std::vector<Cached> cached_;
  std::vector<double> code_ready_;
  std::vector<Wave> waves_;
  std::vector<double> ready_;  // kNever for a wave that is at a barrier or has ended
  u32 started_, workgroups_end_, fills_ = 0;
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
  std::list<ComputeUnit> units;
  for (u32 number = 0; number < job->units; ++number)
    units.emplace_back(*job, *parameters, xcd, number);
  for (double time = kTurn; !units.empty(); time += kTurn) {
    units.remove_if([&](ComputeUnit& unit) { return !unit.run_until(time); });
  }
  for (double& busy : job->busy) busy /= job->units;
}
