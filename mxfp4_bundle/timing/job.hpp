// What replay.py hands to the replay and gets back. It mirrors these structs.
#pragma once

#include <cstdint>
#include <limits>

namespace timing {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr double kLineBytes = 128;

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

}  // namespace timing
