// The memory behind the compute units: one XCD's L2, and its links to the Infinity Cache and HBM.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "job.hpp"

namespace timing {

constexpr int kXcds = 8;
constexpr u32 kL2Lines = 32768, kDirtyLines = kL2Lines / 2;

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

}  // namespace timing
