// The C interface that native.py binds.
#include "checks/checks.hpp"
#include "trace.hpp"

using namespace gfx950;

namespace {

struct Device {
  GlobalMemory memory;
  JunkOrigins origins{1};
  Trace trace;
  Hostcall hostcall;
  u64 products = 0;
};

// NumPy mirrors this.
struct InstructionFacts {
  u32 address, size, traits, immediate;
  u8 unit, passes, wait_states, bytes;
};

constexpr i64 kOutOfMemory = INT64_MIN;

using MessageSink = void (*)(const u64* words, u64 count);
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

// Sends the load behind the junk at an address, unless nothing has written there.
void device_explain_junk(Device* device, u64 address, FindingSink sink) {
  const Region* region = device->memory.containing(address);
  if (!region || region->origins.empty()) return;
  const u32 origin = region->origins[(address - region->address()) / 4];
  if (origin && origin < device->origins.size()) send(device->origins[origin], sink);
}

// Returns the number of wave-instructions run, negated if the launch did not finish.
i64 device_launch(Device* device, const Dispatch* dispatch, u32 number, bool checks, bool traces,
                  FindingSink sink) {
  Launch launch(*dispatch, device->memory, device->hostcall, number);
  if (checks) {
    launch.watch(check_waits(launch));
    launch.watch(check_hazards(launch));
    launch.watch(check_races(launch));
    launch.watch(check_junk(launch, device->origins));
  }
  device->trace.events.clear();
  device->trace.lines.clear();
  if (traces) launch.watch(record_trace(device->trace));
  bool finished = false;
  try {
    finished = launch.run();
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
  device->products = launch.products();
  for (const Finding& finding : launch.findings()) send(finding, sink);
  return finished ? launch.executed() : -launch.executed();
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
void program_destroy(Program* program) { delete program; }

void program_describe(const Program* program, InstructionFacts* out) {
  for (const Instruction& in : program->instructions()) {
    *out++ = {in.address,  in.size,   in.traits,      in.immediate,
              u8(in.unit), in.passes, in.wait_states, in.bytes};
  }
}

}  // extern "C"
#pragma GCC visibility pop
