// LDS loads, stores and atomics.
#include "transfers.hpp"

namespace gfx950 {
namespace {

// `part` is 1 for the second place of ds_read2 and ds_write2.
void transfer(Wave& wave, const Instruction& in, Access& access, int part) {
  const u32* address = wave.regs.v(in.sources[kVectorAddress].reg.first);
  for (int lane = 0; lane < kLanes; ++lane) access.offset[lane] = address[lane] + in.offsets[part];
  access.lanes = wave.regs.exec();
  wave.launch->perform(wave, Space::kLds, access);
}

void run_single(Wave& wave, const Instruction& in) {
  Access access = begin_access(wave, in);
  transfer(wave, in, access, 0);
  wave.launch->after_memory(wave);
}

void run_pair(Wave& wave, const Instruction& in) {
  Access access = begin_access(wave, in);
  transfer(wave, in, access, 0);
  access.reg = in.has(kLoad) ? kStaging + access.words() : in.sources[kSecondData].reg.first;
  transfer(wave, in, access, 1);
  wave.launch->after_memory(wave);
}

// In each row of 16 lanes, the 8-byte pieces that were read form a matrix 16 elements wide, in
// lane order. Lane i receives column i.
template <int kWidth>
void deliver_transposed(Registers& regs, const Instruction& in, u64 exec) {
  constexpr int kPerLane = 64 / kWidth;
  if (exec != kAllLanes) unsupported(in.mnemonic + " with inactive lanes");
  for (int lane = 0; lane < kLanes; ++lane) {
    u64 column = 0;
    for (int row = 0; row < kPerLane; ++row) {
      const int element = 16 * row + lane % 16, bit = element % kPerLane * kWidth;
      column |=
          u64{bits(regs.v(kStaging + bit / 32)[(lane & 48) + element / kPerLane], bit % 32, kWidth)}
          << row * kWidth;
    }
    regs.v(in.destination.reg.first)[lane] = column;
    regs.v(in.destination.reg.first + 1)[lane] = column >> 32;
  }
}

// `stride` is the unit of the two offsets of a paired instruction, and 0 for any other.
void decode_address(Syntax& text, Instruction& in, int stride = 0) {
  in.unit = Unit::kLds;
  in.sources[kVectorAddress] = text.operand();
  in.execute = stride ? run_pair : run_single;
  in.offsets[0] = stride ? stride * text.number("offset0") : text.number("offset");
  if (stride) in.traits |= kTwoAddresses;
  if (stride) in.offsets[1] = stride * text.number("offset1");
}

void define_read(const std::string& name, Width width, int stride = 0,
                 decltype(Instruction::deliver) deliver = nullptr) {
  define("ds_read" + name, [=](Syntax& text, Instruction& in) {
    decode_load(text, in, width);
    decode_address(text, in, stride);
    if (deliver) in.deliver = deliver;
  });
}

void define_write(const std::string& name, Width width, int stride = 0) {
  define("ds_write" + name, [=](Syntax& text, Instruction& in) {
    decode_address(text, in, stride);
    decode_store(text, in, width);
    if (stride) in.sources[kSecondData] = text.operand();
  });
}

void define_atomic(const AtomicOp& op, bool returns) {
  define(std::string("ds_") + op.lds_name + (returns ? "_rtn_" : "_") + op.lds_type,
         [=](Syntax& text, Instruction& in) {
           if (returns) in.destination = text.operand();
           decode_address(text, in);
           if (op.compares) in.sources[kSecondData] = text.operand();
           in.sources[kData] = text.operand();
           decode_atomic(in, op);
         });
}

}  // namespace

void define_lds() {
  for (u8 bytes : {1, 2, 4, 8, 12, 16}) {
    const std::string size = std::to_string(8 * bytes);
    define_write("_b" + size, {bytes});
    if (bytes >= 4) {
      define_read("_b" + size, {bytes});
      continue;
    }
    define_write("_b" + size + "_d16_hi", {bytes, false, kUpperHalf});
    for (bool is_signed : {false, true}) {
      const std::string name = (is_signed ? "_i" : "_u") + size;
      define_read(name, {bytes, is_signed});
      define_read(name + "_d16", {bytes, is_signed, kLowerHalf});
      define_read(name + "_d16_hi", {bytes, is_signed, kUpperHalf});
    }
  }
  for (u8 bytes : {4, 8}) {
    const std::string size = "_b" + std::to_string(8 * bytes);
    define_read("2" + size, {bytes}, bytes);
    define_write("2" + size, {bytes}, bytes);
    define_read("2st64" + size, {bytes}, 64 * bytes);
    define_write("2st64" + size, {bytes}, 64 * bytes);
  }
  define_read("_b64_tr_b4", {8}, 0, deliver_transposed<4>);
  define_read("_b64_tr_b8", {8}, 0, deliver_transposed<8>);
  define_read("_b64_tr_b16", {8}, 0, deliver_transposed<16>);
  for (const AtomicOp& op : atomic_ops()) {
    define_atomic(op, false);
    define_atomic(op, true);
  }
}

}  // namespace gfx950
