// A decoded instruction: how to run it, and what the observers need to know about it.
#pragma once

#include <vector>

#include "../machine/registers.hpp"

namespace gfx950 {

struct Wave;
struct Instruction;

// The pipeline that an instruction issues to.
enum class Unit : u8 { kScalar, kBranch, kWait, kBarrier, kVector, kMatrix, kSmem, kVmem, kLds };

enum Trait : u32 {
  kTranscendental = 1 << 0,
  kDpp = 1 << 1,
  kLaneAccess = 1 << 2,  // v_readlane, v_readfirstlane and v_writelane
  kLaneSwap = 1 << 3,
  kPartialWrite = 1 << 4,  // writes only a byte or half of its destination, through a selector
  kDot = 1 << 5,
  kDivFmas = 1 << 6,
  kCarryIn = 1 << 7,
  kLoad = 1 << 8,
  kStore = 1 << 9,
  kAtomic = 1 << 10,
  kToLds = 1 << 11,
  kFlat = 1 << 12,
  kBuffer = 1 << 13,
  kCoherent = 1 << 14,  // sc1: device or system scope
  kSkipsL1 = 1 << 15,   // sc1 or nt
  kWritesBackL2 = 1 << 16,
  kInvalidatesL1 = 1 << 17,
  kIntegerAtomic = 1 << 18,
  kExchange = 1 << 19,  // an atomic that replaces the old value
  kF32Matrix = 1 << 20,
  kEndsWave = 1 << 21,
  kSum = 1 << 22,     // an atomic that adds or counts
  kScoped = 1 << 23,  // sc0 or sc1, as atomic and volatile loads and stores have
  kScratch = 1 << 24,
  kConditional = 1 << 25,
  kWaits = 1 << 26,         // see waits_for_value
  kLowByteWrite = 1 << 27,  // a conversion into the lowest byte
  kTwoAddresses = 1 << 28,  // ds_read2 and ds_write2

  kAccessesMemory = kLoad | kStore | kAtomic,
};

enum class Type : u8 {
  kU16,
  kI16,
  kF16,
  kU32,
  kI32,
  kF16x2,
  kBf16x2,
  kF32,
  kU64,
  kI64,
  kF64,
  kBit
};

constexpr int width_of(Type type) { return type <= Type::kF16 ? 16 : type <= Type::kF32 ? 32 : 64; }
constexpr bool is_float(Type type) {
  return type == Type::kF16 || type == Type::kF32 || type == Type::kF64;
}

// A byte or half of a register, as SDWA and op_sel choose it.
struct Field {
  u8 shift = 0;
  u8 width = 32;
};

struct Operand {
  enum Kind : u8 { kNone, kRegister, kConstant, kLaneId };

  Kind kind = kNone;
  Type type = Type::kU32;
  bool negate = false;
  bool absolute = false;
  bool sign_extend = false;
  Field field;
  RegisterRange reg;
  u64 value = 0;

  bool is_vector() const { return kind == kRegister && reg.is_vector(); }
  static Operand of(RegisterRange reg) { return {.kind = kRegister, .reg = reg}; }
  static Operand constant(u64 value) { return {.kind = kConstant, .value = value}; }
};

// The arguments of an operation applied to all 64 lanes.
struct LaneArguments {
  const u32* sources[5];
  u32* result;
  u32* carry;
  bool clamp;
  bool saturates_overflow;  // MODE.FP16_OVFL
};

struct Instruction {
  void (*execute)(Wave&, const Instruction&) = nullptr;
  Unit unit = Unit::kScalar;
  u32 traits = 0;
  u32 index = 0;
  u32 address = 0;
  u32 size = 0;
  u32 immediate = 0;
  u8 passes = 0;       // MFMA: its duration in 4-cycle passes
  u8 wait_states = 1;  // that it puts between its neighbours

  Operand destination;
  Operand second_destination;
  // ALU: in the order of the assembly text. Memory: see MemoryOperand.
  Operand sources[5];
  std::vector<RegisterRange> reads;
  std::vector<RegisterRange> writes;

  // Vector ALU.
  void (*lanewise)(const LaneArguments&) = nullptr;
  bool clamp = false;
  bool keeps_other_bits = false;
  f32 output_scale = 1;
  u8 op_sel = 0, op_sel_hi = 0, neg_lo = 0, neg_hi = 0;
  std::vector<i8> source_lane;  // DPP and swizzle: whom each lane reads; -1 for nobody
  u64 enabled_lanes = kAllLanes;
  bool zero_missing_lanes = false;

  // Memory.
  u8 bytes = 0;
  i32 offsets[2] = {};
  u32 array_first = 0, array_end = 0;  // the part of LDS that its source names, if that is known
  u64 (*combine)(u64 old, u64 data, u64 second) = nullptr;
  // Moves loaded data from staging to the destination. It only moves bits, so it serves shadows.
  void (*deliver)(Registers&, const Instruction&, u64 exec) = nullptr;

  const Instruction* target = nullptr;  // of a branch, unless a register holds it
  std::string mnemonic;
  std::string problem;  // why it cannot run, if it cannot

  bool has(u32 trait) const { return traits & trait; }
  bool is_valu() const { return unit == Unit::kVector || unit == Unit::kMatrix; }
  // Derives `reads` and `writes` from the operands.
  void list_registers();
};

// The places in `sources` of a memory instruction. The first three form the address.
enum MemoryOperand { kVectorAddress, kScalarBase, kScalarOffset, kData, kSecondData };

}  // namespace gfx950
