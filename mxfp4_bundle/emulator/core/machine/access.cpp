// Turns addresses into places in regions, reports those that miss, and moves the data.
#include "launch.hpp"

namespace gfx950 {
namespace {

void apply_atomic(Registers& regs, const Instruction& in, const Access& access) {
  const auto read = [&](int reg, int lane) -> u64 {
    return regs.v(reg)[lane] | (access.bytes == 8 ? u64{regs.v(reg + 1)[lane]} << 32 : 0);
  };
  const Operand& second = in.sources[kSecondData];
  for_lanes(access.lanes, [&](int lane) {
    u8* place = access.region->data + access.offset[lane];
    u64 old = 0;
    std::memcpy(&old, place, access.bytes);
    const u64 value = in.combine(old, read(access.reg, lane),
                                 second.is_vector() ? read(second.reg.first, lane) : 0);
    std::memcpy(place, &value, access.bytes);
    regs.v(kStaging)[lane] = old;
    regs.v(kStaging + 1)[lane] = old >> 32;
  });
}

bool is_part_of_a_swap(const Program& program, const Instruction& in) {
  return in.has(kAtomic) ? in.sources[kSecondData].is_vector()
                         : in.has(kLoad) && program.use_of(in).guesses;
}

const char* verb(const Access& access) {
  return access.kind == Access::kLoad    ? "reads"
         : access.kind == Access::kStore ? "writes"
                                         : "updates";
}

}  // namespace

void Launch::perform(Wave& wave, Space space, Access& access) {
  if (!access.lanes) return;
  switch (space) {
    case Space::kGlobal:
      return perform_global(wave, access);
    case Space::kLds:
      return perform_private(wave, wave.group->lds, wave.group->lds.size, 0, access);
    case Space::kScratch:
      return perform_private(wave, wave.scratch, scratch_bytes_, scratch_bytes_, access);
  }
}

void Launch::perform_global(Wave& wave, Access& access) {
  // Nearly always one pass: each takes the lanes that share the first one's allocation.
  for (u64 left = access.lanes; left;) {
    const int first = std::countr_zero(left);
    Region* region = memory_.containing(access.offset[first]);
    const u64 start = region ? region->address() : 0;
    u64 size = region ? region->size : 0;
    // Compilers make a narrower atomic from a compare-and-swap of the whole dword around it.
    if (size % 4 && access.bytes == 4 && is_part_of_a_swap(program(), *wave.current))
      size += -size % 4;
    const u64 starts = size >= u64(access.bytes) ? size - access.bytes + 1 : 0;
    u64 inside = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      inside |= u64{access.offset[lane] - start < starts} << lane;
    inside &= left;
    if (!(inside >> first & 1)) {
      const Region* near = memory_.nearest(access.offset[first]);
      u64 missed = u64{1} << first;
      for_lanes(left,
                [&](int lane) { missed |= u64{!memory_.containing(access.offset[lane])} << lane; });
      stray(wave, access, missed, near, access.offset[first] - (near ? near->address() : 0),
            near ? near->size : 0);
      left &= ~missed;
      continue;
    }
    for (int lane = 0; lane < kLanes; ++lane) access.offset[lane] -= inside >> lane & 1 ? start : 0;
    access.region = region;
    access.lanes = inside;
    move_data(wave, access);
    left &= ~inside;
  }
}

void Launch::perform_private(Wave& wave, Region& region, u64 limit, u64 lane_stride,
                             Access& access) {
  u64 inside = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    access.offset[lane] = u32(access.offset[lane]);
    inside |= u64{access.offset[lane] + access.bytes <= limit} << lane;
  }
  inside &= access.lanes;
  if (const u64 missed = access.lanes & ~inside) {
    stray(wave, access, missed, &region, i32(access.offset[std::countr_zero(missed)]), limit);
  }
  for (int lane = 0; lane_stride && lane < kLanes; ++lane)
    access.offset[lane] += lane * lane_stride;
  access.region = &region;
  access.lanes = inside;
  if (wave.current->array_end) check_array(wave, access);
  if (inside) move_data(wave, access);
}

void Launch::move_data(Wave& wave, Access& access) {
  for (auto& observer : observers_) observer->access(wave, *wave.current, access);
  if (access.kind == Access::kAtomic) check_alignment(wave, access, access.lanes, false);
  if (wave.current->has(kAtomic | kWaits | kSkipsL1 | kScoped))
    notice_synchronization(wave, access);
  switch (access.kind) {
    case Access::kLoad:
      return access.gather(access.region->data, wave.regs);
    case Access::kStore:
      return access.scatter(wave.regs, access.region->data);
    case Access::kAtomic:
      return apply_atomic(wave.regs, *wave.current, access);
  }
}

// A stray access through a pointer is undefined behaviour, and always an error. The hardware does
// define two stray loads: past the end of LDS, and within a buffer descriptor's range (harmless
// while the page is mapped). Those are warnings until their value reaches the output.
void Launch::stray(Wave& wave, Access& access, u64 lanes, const Region* near, i64 offset,
                   u64 size) {
  const auto describe = [&] {
    const std::string action =
        std::string(verb(access)) + " " + std::to_string(access.bytes) + " bytes at ";
    if (near) {
      return action + "offset " + std::to_string(offset) + " of " + near->name +
             (near->is_freed ? ", which has been freed"
                             : ", which holds " + std::to_string(size) + " bytes");
    }
    char address[24];
    std::snprintf(address, sizeof address, "%#llx", static_cast<unsigned long long>(offset));
    return action + address + ", in no device allocation (a wild, freed or host pointer)";
  };
  const bool is_load = access.kind == Access::kLoad;
  const bool is_defined = is_load && near && !near->is_freed &&
                          (near->space == Space::kLds || wave.current->has(kBuffer));
  report(wave, "out-of-bounds", is_defined ? Severity::kWarning : Severity::kError,
         std::countr_zero(lanes), describe);
  if (!is_load) return;
  // A load that only straddles the end still has its first bytes. The others are all ones.
  const auto fill = [&](const u8* inside) {
    for_lanes(lanes, [&](int lane) {
      u32 words[4] = {};
      std::memset(words, 0xFF, access.bytes);
      const bool is_global = is_defined && near->space == Space::kGlobal;
      const u64 at = access.offset[lane] - (is_global ? near->address() : 0);
      const u64 count = is_defined && at < size ? std::min<u64>(size - at, access.bytes) : 0;
      inside ? std::memcpy(words, inside + at, count) : std::memset(words, 0, count);
      for (int word = 0; word < access.words(); ++word)
        wave.regs.v(access.reg + word)[lane] = words[word];
    });
  };
  access.lanes = lanes;
  if (is_defined) {
    fill(near->undefined);
    for (auto& observer : observers_) observer->stray_load(wave, *wave.current, access, describe());
  }
  fill(is_defined ? near->data : nullptr);
}

// For lanes that a buffer's range has left out, although their bytes belong to its allocation.
void Launch::check_dropped(const Wave& wave, const Access& access, u64 lanes, u64 base) {
  for_lanes(lanes, [&](int lane) {
    const Region* region = memory_.containing(access.offset[lane]);
    if (!region || region != memory_.containing(base)) return;
    report(wave, "out-of-bounds", Severity::kWarning, lane, [&] {
      return std::string(verb(access)) + " at offset " +
             std::to_string(access.offset[lane] - region->address()) + " of " + region->name +
             ", which is more than 2 GiB past its buffer's base, so the chip " +
             (access.kind == Access::kLoad ? "gives zeros" : "drops it") +
             "; move the base instead";
    });
  });
}

// The compiler may merge accesses to neighbouring arrays into one that is wider, or that has two
// addresses. So a lane strays only if it misses altogether, and of two addresses only if others
// hit.
void Launch::check_array(const Wave& wave, const Access& access) {
  const Instruction& in = *wave.current;
  u64 missed = 0;
  for_lanes(access.lanes, [&](int lane) {
    const u64 offset = access.offset[lane];
    missed |= u64{offset >= in.array_end || offset + access.bytes <= in.array_first} << lane;
  });
  if (!missed || (in.has(kTwoAddresses) && missed == access.lanes)) return;
  const int lane = std::countr_zero(missed);
  const Severity severity = access.kind == Access::kLoad ? Severity::kWarning : Severity::kError;
  report(wave, "out-of-bounds", severity, lane, [&] {
    return std::string(verb(access)) + " " + std::to_string(access.bytes) + " bytes at offset " +
           std::to_string(i64(access.offset[lane] - in.array_first)) +
           " of a __shared__ array, which holds " + std::to_string(in.array_end - in.array_first) +
           " bytes";
  });
}

// The chip tests an atomic's alignment before a buffer's range, so a masked lane can fault too.
void Launch::check_alignment(const Wave& wave, const Access& access, u64 lanes, bool are_masked) {
  for_lanes(lanes, [&](int lane) {
    const u64 excess = access.offset[lane] % access.bytes;
    if (!excess) return;
    report(wave, "crash", are_masked ? Severity::kWarning : Severity::kError, lane, [&] {
      const std::string size = std::to_string(access.bytes);
      const std::string fault = "an atomic of " + size + " bytes lies " + std::to_string(excess) +
                                " past a multiple of " + size + ", on which the chip faults";
      return fault + (are_masked ? " even out of a buffer's range; mask it with 0x80000000" : "");
    });
  });
}

void Launch::after_memory(Wave& wave) {
  const Instruction& in = *wave.current;
  for (auto& observer : observers_) observer->after_memory(wave, in);
  if (in.deliver) in.deliver(wave.regs, in, wave.regs.exec());
}

}  // namespace gfx950
