// The C interface that native.py binds.
#include "breakpoint.hpp"
#include "checks/checks.hpp"
#include "footprints.hpp"
#include "machine/parts.hpp"
#include "trace.hpp"

using namespace gfx950;

namespace {

struct Device {
  GlobalMemory memory;
  UndefinedOrigins origins{1};
  Trace trace;
  Hostcall hostcall;
  Footprints footprints;
  std::vector<Snapshot> snapshots;
  std::set<const u8*> entangled;  // the descriptors of kernels whose parts could not run apart
  std::atomic<u64> ended = 0;
  u64 products = 0;
};

// NumPy mirrors this.
struct InstructionFacts {
  u32 address, size, traits, immediate;
  u8 unit, passes, wait_states, bytes;
};

constexpr i64 kOutOfMemory = INT64_MIN;

using MessageSink = void (*)(const u64* words, u64 count);
using FootprintSink = void (*)(u64 address, int use, const u64* edges, u64 count);
using FindingSink = void (*)(const char* kind, const char* message, const i64* numbers);

void send(const Finding& f, FindingSink sink) {
  const i64 numbers[] = {f.severity == Severity::kError,
                         f.launch,
                         f.address,
                         i32(f.related_address),
                         f.workgroup[0],
                         f.workgroup[1],
                         f.workgroup[2],
                         f.wave,
                         f.lane,
                         i64(f.count),
                         f.calls[0],
                         f.calls[1],
                         f.calls[2],
                         f.calls[3]};
  sink(f.kind, f.message.c_str(), numbers);
}

class Tally : public Observer {
 public:
  explicit Tally(std::atomic<u64>& ended) : ended_(ended) {}
  void workgroup_ends(Workgroup&) override { ++ended_; }

 private:
  std::atomic<u64>& ended_;
};

bool run(Device& device, Launch& whole) {
  const Dispatch& dispatch = whole.dispatch();
  const auto equip = [&](Launch& launch) {
    launch.watch(std::make_unique<Tally>(device.ended));
    if (!dispatch.sample) launch.watch(record_footprints(device.footprints));
    if (!dispatch.checks) return;
    launch.watch(check_waits(launch));
    launch.watch(check_hazards(launch));
    launch.watch(check_races(launch));
    launch.watch(check_undefined(launch, device.origins));
  };
  const u8* kernel = dispatch.program->image() + dispatch.descriptor;
  const bool is_recorded = dispatch.sample || dispatch.traces || dispatch.breakpoint.count;
  device.ended = 0;
  if (!is_recorded && count_parts(dispatch) > 1 && !device.entangled.contains(kernel)) {
    if (run_in_parts(whole, device.memory, equip)) return true;
    device.entangled.insert(kernel);
    device.ended = 0;
    device.footprints.clear();
  }
  equip(whole);
  if (dispatch.traces) whole.watch(record_trace(device.trace));
  if (dispatch.breakpoint.count)
    whole.watch(std::make_unique<BreakpointWatcher>(dispatch.breakpoint, device.snapshots));
  return whole.run();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Device* device_create() { return new Device; }
void device_destroy(Device* device) { delete device; }

void device_map(Device* device, u8* data, u64 size, u8* undefined, const char* name,
                bool is_input) {
  device->memory.add({Space::kGlobal, name, data, size, undefined, is_input});
}

void device_free(Device* device, u64 address) { device->memory.free(address); }
void device_unmap(Device* device, u64 address) { device->memory.remove(address); }

// Sends the load behind the undefined data at an address, unless nothing has written there.
void device_explain_undefined(Device* device, u64 address, FindingSink sink) {
  const Region* region = device->memory.containing(address);
  if (!region || region->origins.empty()) return;
  const u32 origin = region->origins[(address - region->address()) / 4];
  if (origin && origin < device->origins.size()) send(device->origins[origin], sink);
}

// Forgets all that refers to earlier launches.
void device_forget(Device* device) {
  device->origins.resize(1);
  device->memory.forget_origins();
  device->entangled.clear();
}

// Returns the number of wave-instructions run, negated if the launch did not finish.
i64 device_launch(Device* device, const Dispatch* dispatch, u32 number, FindingSink sink) {
  Launch launch(*dispatch, device->memory, device->hostcall, number, {0, dispatch->workgroups()});
  device->trace.events.clear();
  device->trace.lines.clear();
  device->footprints.clear();
  bool finished = false;
  try {
    finished = run(*device, launch);
    launch.retire();
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
  device->products = launch.products();
  for (const Finding& finding : launch.findings()) send(finding, sink);
  return finished ? launch.executed() : -launch.executed();
}

// The workgroups that the launch in progress has ended. Another thread may ask.
u64 device_progress(const Device* device) { return device->ended; }

void device_footprints(Device* device, FootprintSink sink) {
  device->footprints.for_each(device->memory,
                              [&](const Region& region, int use, const auto& edges) {
                                sink(region.address(), use, edges.data(), edges.size());
                              });
}

void device_take_snapshots(Device* device, MessageSink sink) {
  for (const auto& words : std::exchange(device->snapshots, {})) sink(words.data(), words.size());
}

u64 device_open_hostcall(Device* device) { return device->hostcall.open(device->memory); }

// Hands over the first of what kernels have printed, and returns how much there was.
u64 device_take_messages(Device* device, MessageSink sink) {
  for (const auto& words : std::exchange(device->hostcall.messages, {}))
    sink(words.data(), words.size());
  return std::exchange(device->hostcall.message_count, 0);
}

// The most multiplications that the last launch could have done.
u64 device_products(const Device* device) { return device->products; }

// The last launch's trace: the address and length of its events, then of its lines.
void device_trace(Device* device, u64* out) {
  const Trace& trace = device->trace;
  const u64 fields[] = {u64(trace.events.data()), trace.events.size(), u64(trace.lines.data()),
                        trace.lines.size()};
  std::ranges::copy(fields, out);
}

Program* program_create(const u8* image, const char* listing) {
  return new Program(image, listing);
}
void program_confine(Program* program, u64 address, u32 first, u32 end) {
  program->confine(address, first, end);
}
void program_destroy(Program* program) { delete program; }

void program_describe(const Program* program, InstructionFacts* out) {
  for (const Instruction& in : program->instructions()) {
    *out++ = {in.address,  in.size,   in.traits,      in.immediate,
              u8(in.unit), in.passes, in.wait_states, in.bytes};
  }
}

}  // extern "C"
#pragma GCC visibility pop
