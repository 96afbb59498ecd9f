// Operand fetch, modifiers and write-back for the vector ALU.
#include "vector.hpp"

namespace gfx950 {
namespace {

struct alignas(64) Buffer {
  u32 words[2 * kLanes];
  operator u32*() { return words; }
};

template <class F>
void map_lanes(u32* to, const u32* from, F change) {
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = change(from[lane]);
}

u64 lane_mask(const u32* flags) {
  u64 mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= u64{flags[lane] & 1} << lane;
  return mask;
}

// Applies the DPP permutation to source 0, and returns the lanes that may write.
u64 permute(const Instruction& in, u64 exec, const u32*& source, u32* buffer) {
  Buffer permuted;
  u64 found = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int from = in.source_lane[lane];
    const bool exists = from >= 0 && exec >> from & 1;
    permuted[lane] = exists ? source[from] : 0;
    if (width_of(in.sources[0].type) == 64)
      permuted[kLanes + lane] = exists ? source[kLanes + from] : 0;
    found |= u64{exists} << lane;
  }
  std::memcpy(buffer, permuted, sizeof permuted);
  source = buffer;
  return exec & in.enabled_lanes & (in.zero_missing_lanes ? kAllLanes : found);
}

template <class T>
void scale_and_clamp(const Instruction& in, const LaneArguments& io) {
  for (int lane = 0; lane < kLanes; ++lane) {
    f64 value = f64{InLane<T>::get(io.result, lane)} * in.output_scale;
    if (in.clamp) value = value > 0 ? std::min(value, 1.0) : 0;
    InLane<T>::put(io, lane, T(value));
  }
}

void clamp_pairs(u32* words) {
  const auto clamp = [](f32 value) { return kFp16.encode(value > 0 ? std::min(value, 1.f) : 0); };
  map_lanes(words, words, [&](u32 word) {
    return clamp(kFp16.decode(word)) | clamp(kFp16.decode(word >> 16)) << 16;
  });
}

// Under MODE.FP16_OVFL an overflow saturates and a true infinity stays. Here the two look alike.
void refuse_infinite_halves(const u32* words, u64 lanes) {
  for_lanes(lanes, [&](int lane) {
    if (bits(words[lane], 0, 15) == 0x7C00 || bits(words[lane], 16, 15) == 0x7C00)
      unsupported("an infinite fp16 result under MODE.FP16_OVFL");
  });
}

void compute(const Wave& wave, const Instruction& in, LaneArguments& io) {
  io.saturates_overflow = bits(wave.mode, 23, 1);
  in.lanewise(io);
  const Type type = in.destination.type;
  if (io.saturates_overflow && (type == Type::kF16 || type == Type::kF16x2))
    refuse_infinite_halves(io.result, wave.regs.exec());
  if (in.clamp || in.output_scale != 1) {
    if (type == Type::kF16) scale_and_clamp<Half>(in, io);
    if (type == Type::kF32) scale_and_clamp<f32>(in, io);
    if (type == Type::kF64) scale_and_clamp<f64>(in, io);
    if (type == Type::kF16x2) clamp_pairs(io.result);
  }
  if (type == Type::kF32 && wave.flushes_f32_denormals()) {
    map_lanes(io.result, io.result, [](u32 word) { return flush_denormal(word); });
  }
}

void write_back(Wave& wave, const Instruction& in, const Operand& to, u32* result, u64 lanes) {
  if (to.type == Type::kBit) return wave.write(to, lane_mask(result) & lanes);
  u32* out = wave.regs.v(to.reg.first);
  if (const auto [shift, width] = to.field; width < 32) {
    const u32 kept = in.keeps_other_bits ? ~(bits(~0u, 0, width) << shift) : 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const u32 field =
          to.sign_extend ? sign_extended(result[lane], width) : bits(result[lane], 0, width);
      result[lane] = field << shift | (out[lane] & kept);
    }
  }
  copy_lanes(out, result, lanes);
  if (to.reg.count > 1) copy_lanes(out + kLanes, result + kLanes, lanes);
}

void finish(Wave& wave, const Instruction& in, LaneArguments& io, u64 lanes) {
  Buffer result, carry;
  io.result = result;
  io.carry = carry;
  io.clamp = in.clamp;
  compute(wave, in, io);
  write_back(wave, in, in.destination, result, lanes);
  if (!in.second_destination.kind) return;
  write_back(wave, in, in.second_destination, in.destination.type == Type::kBit ? result : carry,
             lanes);
}

void run_plain(Wave& wave, const Instruction& in) {
  Buffer buffers[5];
  LaneArguments io;
  for (int i = 0; i < 5 && in.sources[i].kind; ++i)
    io.sources[i] = fetch(wave, in.sources[i], buffers[i]);
  const u64 exec = wave.regs.exec();
  finish(wave, in, io, in.has(kDpp) ? permute(in, exec, io.sources[0], buffers[0]) : exec);
}

void run_mixed(Wave& wave, const Instruction& in) {
  Buffer buffers[3];
  LaneArguments io;
  for (int i = 0; i < 3; ++i) {
    io.sources[i] = fetch(wave, in.sources[i], buffers[i]);
    if (in.sources[i].type != Type::kF16) continue;
    map_lanes(buffers[i], io.sources[i],
              [](u32 word) { return bit_cast<u32>(kFp16.decode(word)); });
    io.sources[i] = buffers[i];
  }
  finish(wave, in, io, wave.regs.exec());
}

void run_dot(Wave& wave, const Instruction& in) {
  Buffer buffers[3];
  LaneArguments io;
  for (int i = 0; i < 3; ++i) {
    const u32 low = bits(in.neg_lo, i, 1), high = bits(in.neg_hi, i, 1);
    const u32 signs = i < 2 ? low << 15 | high << 31 : low << 31;
    map_lanes(buffers[i], fetch(wave, in.sources[i], buffers[i]),
              [=](u32 word) { return word ^ signs; });
    io.sources[i] = buffers[i];
  }
  finish(wave, in, io, wave.regs.exec());
}

// One half of a packed source: 16 bits of a register, or one register of a pair.
Operand half_of(Operand source, bool high, bool negate) {
  source.negate = negate;
  if (width_of(source.type) == 16) {
    source.field = {u8(16 * high), 16};
  } else if (source.kind == Operand::kRegister) {
    source.reg = {source.reg.first + high, 1};
  } else {
    source.value >>= 32 * high;
  }
  return source;
}

void run_packed(Wave& wave, const Instruction& in) {
  Buffer buffers[3], result;
  for (int half = 0; half < 2; ++half) {
    const u32 select = half ? in.op_sel_hi : in.op_sel, negate = half ? in.neg_hi : in.neg_lo;
    LaneArguments io{.result = result + half * kLanes, .clamp = in.clamp};
    for (int i = 0; i < 3 && in.sources[i].kind; ++i) {
      io.sources[i] =
          fetch(wave, half_of(in.sources[i], select >> i & 1, negate >> i & 1), buffers[i]);
    }
    compute(wave, in, io);
  }
  if (in.destination.reg.count == 1) {
    for (int lane = 0; lane < kLanes; ++lane) result[lane] |= result[kLanes + lane] << 16;
  }
  write_back(wave, in, in.destination, result, wave.regs.exec());
}

Field sdwa_field(Syntax& text, const std::string& name) {
  const std::string select = text.word(name).value_or("DWORD");
  if (select == "DWORD") return {};
  const u8 width = select.starts_with("BYTE") ? 8 : 16;
  return {u8(width * (select.back() - '0')), width};
}

void decode_sdwa(Syntax& text, Instruction& in) {
  in.sources[0].field = sdwa_field(text, "src0_sel");
  in.sources[1].field = sdwa_field(text, "src1_sel");
  in.destination.field = sdwa_field(text, "dst_sel");
  const auto unused = text.word("dst_unused");
  in.keeps_other_bits = unused == "UNUSED_PRESERVE";
  in.destination.sign_extend = unused == "UNUSED_SEXT";
  if (in.destination.field.width < 32) in.traits |= kPartialWrite;
}

void decode_dpp(Syntax& text, Instruction& in) {
  const auto pattern = [&](auto source_of) {
    for (int lane = 0; lane < kLanes; ++lane)
      in.source_lane.push_back(source_of(lane, lane & 48, lane & 15));
  };
  int n;
  if ((n = text.list("quad_perm", -1, 2)) >= 0)
    pattern([n](int l, int, int) { return (l & ~3) + bits(n, 2 * (l & 3), 2); });
  else if ((n = text.number("row_shl")))
    pattern([n](int l, int, int i) { return i + n < 16 ? l + n : -1; });
  else if ((n = text.number("row_shr")))
    pattern([n](int l, int, int i) { return i >= n ? l - n : -1; });
  else if ((n = text.number("row_ror")))
    pattern([n](int, int row, int i) { return row + ((i - n) & 15); });
  else if (text.flag("wave_shl"))
    pattern([](int l, int, int) { return l < 63 ? l + 1 : -1; });
  else if (text.flag("wave_shr"))
    pattern([](int l, int, int) { return l - 1; });
  else if (text.flag("wave_rol"))
    pattern([](int l, int, int) { return (l + 1) & 63; });
  else if (text.flag("wave_ror"))
    pattern([](int l, int, int) { return (l - 1) & 63; });
  else if (text.flag("row_mirror"))
    pattern([](int l, int, int) { return l ^ 15; });
  else if (text.flag("row_half_mirror"))
    pattern([](int l, int, int) { return l ^ 7; });
  else if ((n = text.number("row_bcast")) == 15)
    pattern([](int, int row, int) { return row - 1; });
  else if (n == 31)
    pattern([](int l, int, int) { return l < 32 ? -1 : 31; });
  else if ((n = text.number("row_newbcast", -1)) >= 0)
    pattern([n](int, int row, int) { return row + n; });
  else
    unsupported("this DPP control on " + text.mnemonic());

  const u32 rows = text.number("row_mask", 15), banks = text.number("bank_mask", 15);
  in.enabled_lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    in.enabled_lanes |= u64{rows >> lane / 16 & banks >> lane / 4 % 4 & 1} << lane;
  in.zero_missing_lanes = text.flag("bound_ctrl");
  in.traits |= kDpp;
}

// op_sel lists one bit for each source in the text, and then one for the destination.
void decode_halves(Syntax& text, Instruction& in, int sources) {
  const u32 select = text.list("op_sel");
  for (int i = 0; i < sources; ++i) {
    if (!(select >> i & 1)) continue;
    if (width_of(in.sources[i].type) != 16)
      unsupported("op_sel on a 32-bit source of " + text.mnemonic());
    in.sources[i].field = {16, 16};
  }
  if (width_of(in.destination.type) != 16) return;
  const bool high = select >> sources & 1;
  in.destination.field = {u8(16 * high), 16};
  in.keeps_other_bits = true;
  if (high) in.traits |= kPartialWrite;
}

void decode(const VectorOp& op, Syntax& text, Instruction& in) {
  in.unit = Unit::kVector;
  in.traits = op.traits;
  in.lanewise = op.lanewise;
  in.execute = op.form & kPacked       ? run_packed
               : op.form & kMixed      ? run_mixed
               : op.form & kDotOfPairs ? run_dot
                                       : run_plain;
  if (op.form & (kPacked | kMixed)) {
    in.op_sel = text.list("op_sel");
    in.op_sel_hi = text.list("op_sel_hi", op.form & kPacked ? 7 : 0);
  }
  if (op.form & (kPacked | kDotOfPairs))
    in.neg_lo = text.list("neg_lo"), in.neg_hi = text.list("neg_hi");

  in.destination = text.operand(op.result);
  if (op.has_carry) in.second_destination = text.operand(Type::kBit);
  if (op.form & kWritesExec) {
    in.second_destination = Operand::of({kExec, 2});
    in.second_destination.type = Type::kBit;
  }
  int listed = 0;
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    auto [type, from] = op.parameters[i];
    Operand& source = in.sources[i];
    if (op.form & kMixed && in.op_sel_hi >> i & 1) type = Type::kF16;
    switch (from) {
      case Source::kText:
        source = type == Type::kBit && !text.operands_left() ? Operand::of({kVcc, 2})
                                                             : text.operand(type);
        ++listed;
        break;
      case Source::kOldValue:
        source = Operand::of(in.destination.reg);
        break;
      case Source::kLaneId:
        source.kind = Operand::kLaneId;
        break;
      case Source::kOpSel:
        source = Operand::constant(in.op_sel = text.list("op_sel"));
        break;
      case Source::kTruthTable:
        source = Operand::constant(text.number("bitop3"));
        break;
      case Source::kConstant:
        source = Operand::constant(op.constant);
        break;
    }
    source.type = type;
    if (op.form & kMixed && type == Type::kF16) source.field = {u8(16 * bits(in.op_sel, i, 1)), 16};
  }
  if (in.has(kPartialWrite) && in.op_sel >> 2 == 0) {
    const bool writes_byte = text.mnemonic().find("fp4_") != std::string::npos ||
                             text.mnemonic().find("_sr_") != std::string::npos;
    in.traits ^= kPartialWrite | (writes_byte ? kLowByteWrite : 0);
  }

  if (op.form & kHalves) decode_halves(text, in, listed);
  if (op.form & kMixed && op.result == Type::kF16) {
    in.destination.field = {u8(op.form & kHighHalf ? 16 : 0), 16};
    in.keeps_other_bits = true;
  }
  if (text.is_sdwa()) decode_sdwa(text, in);
  if (text.is_dpp()) decode_dpp(text, in);
  if (op.saturates || is_float(op.result) || op.result == Type::kF16x2)
    in.clamp = text.flag("clamp");
  if (is_float(op.result)) in.output_scale = f32(text.number("mul", 1)) / text.number("div", 1);
  if (in.keeps_other_bits) in.reads.push_back(in.destination.reg);
}

}  // namespace

const u32* fetch(const Wave& wave, const Operand& source, u32* buffer) {
  const int width = width_of(source.type);
  const u32* words = buffer;
  if (source.is_vector()) {
    words = wave.regs.v(source.reg.first);
  } else if (source.kind == Operand::kLaneId) {
    for (int lane = 0; lane < kLanes; ++lane) buffer[lane] = lane;
  } else if (const u64 value = wave.read(source); source.type == Type::kBit) {
    for (int lane = 0; lane < kLanes; ++lane) buffer[lane] = value >> lane & 1;
  } else {
    std::fill_n(buffer, kLanes, u32(value));
    if (width == 64) std::fill_n(buffer + kLanes, kLanes, u32(value >> 32));
  }

  if (const auto [shift, size] = source.field; size < 32) {
    if (source.sign_extend)
      map_lanes(buffer, words, [=](u32 word) { return sign_extended(word >> shift, size); });
    else
      map_lanes(buffer, words, [=](u32 word) { return bits(word, shift, size); });
    words = buffer;
  }
  if (source.negate || source.absolute) {
    const u32 sign = width == 16 ? 0x8000 : 0x80000000;
    const u32 cleared = source.absolute ? sign : 0, flipped = source.negate ? sign : 0;
    const int top = width == 64 ? kLanes : 0;
    std::memmove(buffer, words, top * sizeof(u32));
    map_lanes(buffer + top, words + top, [=](u32 word) { return (word & ~cleared) ^ flipped; });
    words = buffer;
  }
  if (source.type == Type::kF32 && wave.flushes_f32_denormals()) {
    map_lanes(buffer, words, [](u32 word) { return flush_denormal(word); });
    words = buffer;
  }
  return words;
}

void define_vector(const std::string& name, const VectorOp& op) {
  define(name, [op](Syntax& text, Instruction& in) { decode(op, text, in); });
}

}  // namespace gfx950
