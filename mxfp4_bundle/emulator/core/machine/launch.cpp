// Starts workgroups and waves, and runs their instructions.
#include "launch.hpp"

namespace gfx950 {
namespace {

constexpr int kSlice = 4096;              // instructions before the next wave gets its turn
constexpr u32 kDynamicStackBytes = 8192;  // for recursion and indirect calls

// The instruction as it runs under s_set_gpr_idx_on.
Instruction with_indexed_operands(const Wave& wave, Instruction in) {
  Operand* operands[] = {&in.sources[0], &in.sources[1], &in.sources[2], &in.destination};
  for (int i = 0; i < 4; ++i) {
    if (!(wave.indexed_operands >> i & 1) || !operands[i]->is_vector()) continue;
    operands[i]->reg.first += bits(wave.regs.s[kM0], 0, 8);
    if (operands[i]->reg.end() > kStaging)
      throw Stop{"out-of-bounds", "indexes past the last register"};
  }
  in.reads.clear();
  in.writes.clear();
  in.list_registers();
  return in;
}

// What is slow to emulate counts for more, so that every endless loop is stopped about as soon.
u32 weight_of(const Instruction& in) {
  if (in.unit == Unit::kMatrix) return 4 * in.passes;
  return in.has(kStore | kAtomic) ? 8 : in.has(kLoad) && in.bytes > 4 ? 4 : 1;
}

// Upper bounds: FP4 is the densest format of both the MFMAs and the dot products.
u32 most_products(const Instruction& in) {
  if (in.unit == Unit::kMatrix) return 8192 * in.passes;
  return in.unit != Unit::kVector ? 0 : kLanes * (in.has(kDot) ? 8 : 2);
}

}  // namespace

Launch::Launch(const Dispatch& dispatch, GlobalMemory& memory, Hostcall& hostcall, u32 number,
               Part part)
    : dispatch_(dispatch),
      memory_(memory),
      hostcall_(hostcall),
      number_(number),
      part_(part),
      schedule_(dispatch.schedule, part.count, dispatch.resident_limit) {
  std::memcpy(&descriptor_, program().image() + dispatch.descriptor, sizeof descriptor_);
  scratch_bytes_ =
      descriptor_.scratch_bytes + bits(descriptor_.properties, 11, 1) * kDynamicStackBytes;
}

std::unique_ptr<Workgroup> Launch::start_workgroup(u32 id) {
  if (spare_.empty()) {
    const u32* block = dispatch_.block;
    auto& group = spare_.emplace_back(std::make_unique<Workgroup>());
    group->slot = slots_++;
    group->lds.space = Space::kLds;
    group->lds.name = "LDS";
    for (u32 index = 0; index * kLanes < block[0] * block[1] * block[2]; ++index) {
      Wave& wave = *group->waves.emplace_back(new Wave);
      wave.launch = this;
      wave.group = group.get();
      wave.index = index;
      wave.slot = group->slot * kMaxWaves + index;
      wave.scratch.space = Space::kScratch;
      wave.scratch.name = "a lane's private memory";
    }
  }
  auto group = std::move(spare_.back());
  spare_.pop_back();
  group->id = id;
  group->position = position_of(id);
  group->lds.reset(dispatch_.lds_bytes, dispatch_.fill_byte);
  for (auto& wave : group->waves) start_wave(*wave);
  for (auto& observer : observers_) observer->workgroup_starts(*group);
  return group;
}

// The initial state that the AMDHSA ABI gives a wave.
void Launch::start_wave(Wave& wave) {
  Registers& regs = wave.regs;
  const int used = std::min(vector_registers(), 256) * kLanes;
  const u32 fill_byte = dispatch_.fill_byte * 0x01010101;
  std::fill_n(regs.s, kScc, fill_byte);
  std::fill_n(regs.s + kScc, kScalarRegisters - kScc, 0);
  std::fill_n(regs.v(kVgpr), used, fill_byte);
  std::fill_n(regs.v(kAgpr), used, fill_byte);

  const struct {
    int words;
    u64 value;
  } user_sgprs[] = {{4, 0}, {2, dispatch_.packet}, {2, 0}, {2, dispatch_.kernarg}, {2, number_},
                    {2, 0}, {1, scratch_bytes_}};
  int next = 0;
  for (int i = 0; i < 7; ++i) {
    if (!bits(descriptor_.properties, i, 1)) continue;
    regs.set_pair(next, user_sgprs[i].value);
    next += user_sgprs[i].words;
  }
  const u32 preloaded = bits(descriptor_.preload, 0, 7);
  const u32* kernarg = reinterpret_cast<const u32*>(dispatch_.kernarg);
  std::copy_n(kernarg + bits(descriptor_.preload, 7, 9), std::min(preloaded, 32u), regs.s + next);
  next = bits(descriptor_.rsrc2, 1, 5);
  for (int axis = 0; axis < 3; ++axis) {
    if (bits(descriptor_.rsrc2, 7 + axis, 1)) regs.s[next++] = wave.group->position[axis];
  }

  const u32* block = dispatch_.block;
  const u32 first = wave.index * kLanes;
  const u32 active = std::min<u32>(kLanes, block[0] * block[1] * block[2] - first);
  const u32 axes = 1 + bits(descriptor_.rsrc2, 11, 2);
  for (u32 lane = 0; lane < active; ++lane) {
    const u32 thread = first + lane, row = thread / block[0];
    const u32 packed = thread % block[0] | row % block[1] << 10 | row / block[1] << 20;
    regs.v(kVgpr)[lane] = bits(packed, 0, 10 * axes);
  }
  regs.set_pair(kExec, kAllLanes >> (kLanes - active));

  // Preloading skips the 256 bytes that load the same arguments for older firmware.
  wave.next = program().at(dispatch_.descriptor + descriptor_.entry_offset + (preloaded ? 256 : 0));
  wave.current = wave.next;
  wave.state = Wave::kRunning;
  wave.executed = 0;
  wave.calls.clear();
  wave.mode = bits(descriptor_.rsrc1, 12, 8) | bits(descriptor_.rsrc1, 21, 1) << 8 |
              bits(descriptor_.rsrc1, 23, 1) << 9;
  wave.indexed_operands = 0;
  wave.counters = {};
  wave.polling.reset();
  wave.scratch.reset(u64{scratch_bytes_} * kLanes, dispatch_.fill_byte);
}

void Launch::run_slice(Wave& wave) {
  try {
    if (stalled_for_ > dispatch_.stall_limit) {
      throw Stop{"hang", "no wave ended within the limit of " +
                             std::to_string(dispatch_.stall_limit) + " instructions"};
    }
    for (slice_ = 0; slice_ < kSlice && wave.state == Wave::kRunning; ++slice_) {
      const Instruction& in = *wave.next;
      wave.current = wave.next++;
      ++executed_;
      stalled_for_ += weight_of(in);
      products_ += most_products(in);
      if (wave.indexed_operands && in.is_valu()) [[unlikely]] {
        step(wave, with_indexed_operands(wave, in));
      } else {
        step(wave, in);
      }
      if (++wave.executed == dispatch_.wave_limit) wave.state = Wave::kEnded;
    }
  } catch (const Stop& stop) {
    report(wave, stop.kind, Severity::kError, -1, [&] { return stop.message; });
    throw Aborted{};
  }
  // A sampled wave may be waiting for a workgroup that is not in the sample.
  if (dispatch_.skip_arithmetic && wave.state == Wave::kWaiting &&
      wave.executed > dispatch_.stall_limit / 4096)
    wave.state = Wave::kEnded;
  if (wave.state == Wave::kEnded) stalled_for_ = 0;
}

inline void Launch::step(Wave& wave, const Instruction& in) {
  if (in.unit >= Unit::kSmem && !in.has(kFlat)) ++wave.counters[counter_of(in.unit)].issued;
  for (auto& observer : observers_) {
    if (!observer->ignores_instructions) observer->before(wave, in);
  }
  in.execute(wave, in);
  if (in.unit >= Unit::kSmem) wave.make_room_for(in);
}

void Launch::absorb(const Launch& part) {
  executed_ += part.executed_;
  products_ += part.products_;
  for (const Finding& finding : part.findings_) report(finding);
}

Finding Launch::locate(const Wave& wave, const char* kind, Severity severity, int lane) const {
  if (lane < 0) lane = std::countr_zero(wave.regs.exec()) % kLanes;
  decltype(Finding::calls) calls;
  for (size_t i = 0; i < calls.size(); ++i)
    calls[i] = i < wave.calls.size() ? wave.calls.rbegin()[i]->address : kNoAddress;
  return {.kind = kind,
          .severity = severity,
          .launch = number_,
          .address = wave.current->address,
          .related_address = kNoAddress,
          .workgroup = wave.group->position,
          .wave = wave.index,
          .lane = lane,
          .calls = calls};
}

}  // namespace gfx950
