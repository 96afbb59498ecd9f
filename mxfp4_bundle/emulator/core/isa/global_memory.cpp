// Scalar, global, flat, scratch and buffer memory instructions, and loads straight to LDS.
#include "transfers.hpp"

namespace gfx950 {
namespace {

enum Addressing { kGlobalAddress, kFlatAddress, kScratchAddress, kBufferAddress };
enum BufferMode : u32 { kHasOffset = 1, kHasIndex = 2 };

constexpr u32 kLdsBytesOfCu = 160 << 10, kHalfOfOffsets = 1u << 31;

struct BufferResource {
  u64 base;
  u32 stride;
  u32 records;
};

BufferResource read_resource(const Wave& wave, const Operand& operand) {
  const u32* words = wave.regs.s + operand.reg.first;
  if (bits(words[1], 31, 1) || bits(words[3], 23, 1)) unsupported("a swizzled or add-TID buffer");
  // A data format of 0 marks an unbound buffer.
  const bool is_bound = bits(words[3], 15, 4);
  return {words[0] | u64{bits(words[1], 0, 16)} << 32, bits(words[1], 16, 14),
          is_bound ? words[2] : 0};
}

void finish(Wave& wave, const Instruction& in) {
  if (in.has(kToLds)) {
    Access write;
    write.kind = Access::kStore;
    write.bytes = std::max<int>(in.bytes, 4);
    write.reg = kStaging;
    write.lanes = wave.regs.exec();
    const u32 start = bits(wave.regs.s[kM0], 0, 18) + in.offsets[0], stride = in.bytes > 4 ? 16 : 4;
    for (int lane = 0; lane < kLanes; ++lane) write.offset[lane] = start + lane * stride;
    // The chip drops such lanes. Past any CU's LDS that is meant: Triton idles spare waves so.
    if (start < kLdsBytesOfCu) wave.launch->perform(wave, Space::kLds, write);
  }
  wave.launch->after_memory(wave);
}

// The scalar base, the vector address and the immediate, whichever the instruction has.
void form_addresses(const Wave& wave, const Instruction& in, Access& access) {
  std::fill_n(access.offset, kLanes, wave.read(in.sources[kScalarBase]) + in.offsets[0]);
  const RegisterRange address = in.sources[kVectorAddress].reg;
  for (int word = 0; word < address.count; ++word) {
    const u32* words = wave.regs.v(address.first + word);
    for (int lane = 0; lane < kLanes; ++lane) access.offset[lane] += u64{words[lane]} << 32 * word;
  }
}

template <Space kSpace>
void run_in_space(Wave& wave, const Instruction& in) {
  Access access = begin_access(wave, in);
  form_addresses(wave, in, access);
  wave.launch->perform(wave, kSpace, access);
  finish(wave, in);
}

void run_flat(Wave& wave, const Instruction& in) {
  Access access = begin_access(wave, in);
  form_addresses(wave, in, access);
  u64 lanes[3] = {};
  for_lanes(access.lanes, [&](int lane) {
    const u64 aperture = access.offset[lane] >> 32 << 32;
    const Space space = aperture == kLdsAperture       ? Space::kLds
                        : aperture == kScratchAperture ? Space::kScratch
                                                       : Space::kGlobal;
    lanes[int(space)] |= u64{1} << lane;
  });
  // It counts on the counter of each path that it really takes.
  if (lanes[int(Space::kLds)]) ++wave.counters[kLdsCounter].issued;
  if (lanes[int(Space::kLds)] != access.lanes) ++wave.counters[kVmCounter].issued;
  for (Space space : {Space::kGlobal, Space::kLds, Space::kScratch}) {
    Access part = access;
    part.lanes = lanes[int(space)];
    wave.launch->perform(wave, space, part);
  }
  finish(wave, in);
}

void run_buffer(Wave& wave, const Instruction& in) {
  Access access = begin_access(wave, in);
  const BufferResource buffer = read_resource(wave, in.sources[kScalarBase]);
  const u64 scalar_offset = u32(wave.read(in.sources[kScalarOffset]));
  static constexpr Lanes kZeros = {};
  const RegisterRange address = in.sources[kVectorAddress].reg;
  const bool indexed = in.immediate & kHasIndex;
  const u32* index = indexed ? wave.regs.v(address.first) : kZeros;
  const u32* offset = in.immediate & kHasOffset ? wave.regs.v(address.end() - 1) : kZeros;

  // The bytes of each lane's access that are in range. On gfx950 the scalar offset counts.
  u64 room[kLanes], whole = 0, some = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const u64 position = u32(offset[lane] + in.offsets[0]) + scalar_offset;
    access.offset[lane] = buffer.base + position + u64{index[lane]} * buffer.stride;
    room[lane] = indexed ? 16 * (index[lane] < buffer.records)
                         : buffer.records - std::min<u64>(position, buffer.records);
    whole |= u64{room[lane] >= in.bytes} << lane;
    some |= u64{room[lane] >= 4} << lane;
  }
  // Loads and stores of several dwords are checked dword by dword.
  if (const u64 partial = in.has(kAtomic) ? 0 : access.lanes & some & ~whole) {
    for (int word = 0; word < access.words(); ++word) {
      Access part = access;
      part.bytes = 4;
      part.reg += word;
      part.lanes = 0;
      for_lanes(partial, [&](int lane) {
        part.offset[lane] += 4 * word;
        part.lanes |= u64{room[lane] >= 4u * (word + 1)} << lane;
      });
      wave.launch->perform(wave, Space::kGlobal, part);
    }
  }
  if (in.has(kAtomic)) wave.launch->check_alignment(wave, access, access.lanes & ~whole, true);
  if (!indexed && buffer.records >= kHalfOfOffsets - 16) {  // it stands for "no limit"
    u64 unmasked = 0;  // compilers mask a lane with one of three offsets
    for_lanes(access.lanes & ~some & ~whole, [&](int lane) {
      unmasked |= u64{offset[lane] - (kHalfOfOffsets - 1) > 1 && ~offset[lane]} << lane;
    });
    wave.launch->check_dropped(wave, access, unmasked, buffer.base);
  }
  access.lanes &= whole;
  wave.launch->perform(wave, Space::kGlobal, access);
  finish(wave, in);
}

// Each dword of a scalar load travels as one lane.
void run_scalar_load(Wave& wave, const Instruction& in) {
  Access access = begin_access(wave, in);
  const u64 offset = u32(wave.read(in.sources[kScalarOffset])) + i64{in.offsets[0]};
  u64 base = wave.read(in.sources[kScalarBase]), words = in.destination.reg.count;
  if (in.has(kBuffer)) {
    const BufferResource buffer = read_resource(wave, in.sources[kScalarBase]);
    base = buffer.base;
    words = std::min(words, (buffer.records - std::min<u64>(offset, buffer.records)) / 4);
  }
  for (int lane = 0; lane < kLanes; ++lane)
    access.offset[lane] = ((base + offset) & ~u64{3}) + 4 * lane;
  access.lanes = bits(kAllLanes, 0, words);
  wave.launch->perform(wave, Space::kGlobal, access);
  wave.launch->after_memory(wave);
}

void define_scalar_load(const std::string& name, u32 traits) {
  define(name, [traits](Syntax& text, Instruction& in) {
    in.unit = Unit::kSmem;
    in.traits = kLoad | traits | (text.flag("glc") ? kCoherent | kSkipsL1 | kScoped : 0);
    in.bytes = 4;
    in.destination = text.operand();
    in.sources[kScalarBase] = text.operand();
    const Operand offset = text.operand();
    in.offsets[0] = text.number("offset") + offset.value;
    if (offset.kind == Operand::kRegister) in.sources[kScalarOffset] = offset;
    in.execute = run_scalar_load;
    in.deliver = [](Registers& regs, const Instruction& in, u64) {
      std::copy_n(regs.v(kStaging), in.destination.reg.count, regs.s + in.destination.reg.first);
    };
  });
}

// Reads the cache bits. Returns sc0, which asks an atomic for the old value.
bool decode_common(Syntax& text, Instruction& in, Addressing addressing) {
  static constexpr decltype(in.execute) kRun[] = {run_in_space<Space::kGlobal>, run_flat,
                                                  run_in_space<Space::kScratch>, run_buffer};
  in.unit = Unit::kVmem;
  in.execute = kRun[addressing];
  in.offsets[0] = text.number("offset");
  if (addressing == kFlatAddress) in.traits |= kFlat;
  if (addressing == kScratchAddress) in.traits |= kScratch;
  if (addressing == kBufferAddress) {
    in.traits |= kBuffer;
    in.immediate = (text.flag("offen") ? kHasOffset : 0) | (text.flag("idxen") ? kHasIndex : 0);
  }
  if (text.flag("sc1")) in.traits |= kCoherent | kSkipsL1 | kScoped;
  if (text.flag("nt")) in.traits |= kSkipsL1;
  const bool has_sc0 = text.flag("sc0");
  if (has_sc0) in.traits |= kScoped;
  return has_sc0;
}

// The scalar parts of the address come last in the text.
void decode_scalar_address(Syntax& text, Instruction& in) {
  if (!in.has(kFlat)) in.sources[kScalarBase] = text.operand();
  if (in.has(kBuffer)) in.sources[kScalarOffset] = text.operand();
}

void define_load(const std::string& name, Addressing addressing, Width width, bool to_lds = false) {
  define(name, [=](Syntax& text, Instruction& in) {
    decode_common(text, in, addressing);
    if (text.flag("lds") || to_lds) {
      in.traits |= kToLds;
      in.reads.push_back({kM0, 1});
    }
    decode_load(text, in, width);
    in.sources[kVectorAddress] = text.operand();
    decode_scalar_address(text, in);
  });
}

void define_store(const std::string& name, Addressing addressing, Width width) {
  define(name, [=](Syntax& text, Instruction& in) {
    decode_common(text, in, addressing);
    if (in.has(kBuffer)) decode_store(text, in, width);
    in.sources[kVectorAddress] = text.operand();
    if (!in.has(kBuffer)) decode_store(text, in, width);
    decode_scalar_address(text, in);
  });
}

void define_atomic(const std::string& prefix, Addressing addressing, const AtomicOp& op) {
  const bool is_double_word = op.bytes == 8 && op.traits & kIntegerAtomic;
  define(prefix + "_atomic_" + op.global_name + (is_double_word ? "_x2" : ""),
         [=](Syntax& text, Instruction& in) {
           const bool returns = decode_common(text, in, addressing);
           const int words = op.bytes / 4;
           Operand& data = in.sources[kData];
           if (in.has(kBuffer)) data = text.operand();
           if (returns)
             in.destination =
                 in.has(kBuffer) ? Operand::of({data.reg.first, words}) : text.operand();
           in.sources[kVectorAddress] = text.operand();
           if (!in.has(kBuffer)) data = text.operand();
           decode_scalar_address(text, in);
           if (op.compares) in.sources[kSecondData] = Operand::of({data.reg.first + words, words});
           decode_atomic(in, op);
         });
}

// At device scope these act on the caches, which only the race check and the timing model know.
void define_cache_control(const std::string& name, u32 trait) {
  define(name, [trait](Syntax& text, Instruction& in) {
    in.unit = Unit::kVmem;
    in.traits = text.flag("sc1") ? trait : 0;
    text.flag("sc0");
    in.execute = [](Wave&, const Instruction&) {};
  });
}

void define_family(const std::string& prefix, Addressing addressing) {
  const std::string load = prefix + "_load_", store = prefix + "_store_";
  const std::pair<std::string, Width> loads[] = {{"ubyte", {1}},
                                                 {"sbyte", {1, true}},
                                                 {"ushort", {2}},
                                                 {"sshort", {2, true}},
                                                 {"dword", {4}},
                                                 {"dwordx2", {8}},
                                                 {"dwordx3", {12}},
                                                 {"dwordx4", {16}},
                                                 {"ubyte_d16", {1, false, kLowerHalf}},
                                                 {"ubyte_d16_hi", {1, false, kUpperHalf}},
                                                 {"sbyte_d16", {1, true, kLowerHalf}},
                                                 {"sbyte_d16_hi", {1, true, kUpperHalf}},
                                                 {"short_d16", {2, false, kLowerHalf}},
                                                 {"short_d16_hi", {2, false, kUpperHalf}}};
  for (const auto& [name, width] : loads) {
    define_load(load + name, addressing, width);
    if (!width.is_signed) define_load(load + "lds_" + name, addressing, width, true);
    if (width.bytes >= 4) define_store(store + name, addressing, width);
  }
  for (u8 bytes : {1, 2}) {
    const std::string name = store + (bytes == 1 ? "byte" : "short");
    define_store(name, addressing, {bytes});
    define_store(name + "_d16_hi", addressing, {bytes, false, kUpperHalf});
  }
  for (const AtomicOp& op : atomic_ops()) {
    if (op.global_name) define_atomic(prefix, addressing, op);
  }
}

}  // namespace

void define_global_memory() {
  define_family("global", kGlobalAddress);
  define_family("flat", kFlatAddress);
  define_family("scratch", kScratchAddress);
  define_family("buffer", kBufferAddress);
  for (const std::string size : {"", "x2", "x4", "x8", "x16"}) {
    define_scalar_load("s_load_dword" + size, 0);
    define_scalar_load("s_buffer_load_dword" + size, kBuffer);
  }
  define_cache_control("buffer_wbl2", kWritesBackL2);
  define_cache_control("buffer_inv", kInvalidatesL1);
}

}  // namespace gfx950
