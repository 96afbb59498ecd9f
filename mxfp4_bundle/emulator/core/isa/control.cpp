// Branches, calls, waits, barriers and the mode registers.
#include "../machine/launch.hpp"
#include "opcodes.hpp"

namespace gfx950 {
namespace {

using Execute = void (*)(Wave&, const Instruction&);

enum HardwareRegister : u32 { kMode = 1, kHardwareId = 4, kXcdId = 20 };
constexpr u32 kXcds = 8;

// An instruction whose only operand is its 16-bit immediate.
void with_immediate(const std::string& name, Unit unit, Execute execute, u32 traits = 0) {
  define(name, [=](Syntax& text, Instruction& in) {
    in.unit = unit;
    in.traits = traits;
    in.immediate = text.encoded_immediate();
    in.execute = execute;
    if (name == "s_nop") in.wait_states = bits(in.immediate, 0, 4) + 1;
  });
}

void branch_if(const std::string& condition, RegisterRange tested, bool when_nonzero) {
  define("s_cbranch_" + condition, [=](Syntax& text, Instruction& in) {
    in.unit = Unit::kBranch;
    in.traits = kConditional;
    in.immediate = text.encoded_immediate();
    in.sources[0] = Operand::of(tested);
    in.sources[1] = Operand::constant(when_nonzero);
    in.execute = [](Wave& wave, const Instruction& in) {
      if ((wave.read(in.sources[0]) != 0) == in.sources[1].value) wave.next = in.target;
    };
  });
}

// s_getpc, s_setpc and s_swappc.
void program_counter(const std::string& name, bool saves, bool jumps) {
  define(name, [=](Syntax& text, Instruction& in) {
    in.unit = jumps ? Unit::kBranch : Unit::kScalar;
    if (saves) in.destination = text.operand();
    if (jumps) in.sources[0] = text.operand(Type::kU64);
    in.execute = [](Wave& wave, const Instruction& in) {
      const Program& program = wave.launch->program();
      const u64 base = reinterpret_cast<u64>(program.image());
      if (in.sources[0].kind) wave.next = program.at(wave.read(in.sources[0]) - base);
      if (in.destination.kind) wave.write(in.destination, base + in.address + in.size);
      if (in.destination.kind && in.sources[0].kind) wave.calls.push_back(&in);
      if (!wave.calls.empty() && wave.next == wave.calls.back() + 1) wave.calls.pop_back();
    };
  });
}

// The bits that hwreg(id, offset, size) names.
u32 field_mask(const Syntax& text) {
  return bits(~0u, 0, bits(text.encoding(), 11, 5) + 1) << bits(text.encoding(), 6, 5);
}

// Workgroup i runs on XCD i mod 8, and takes the next of its 4 engines of 8 CUs.
u32 read_hardware_register(const Wave& wave, u32 id) {
  if (id == kMode) return wave.mode;
  if (id == kXcdId) return wave.group->id % kXcds;
  const u32 cu = wave.group->id / kXcds % 32;
  return wave.index / 4 | wave.index % 4 << 4 | cu / 4 << 8 | cu % 4 << 13;
}

void decode_get_register(Syntax& text, Instruction& in) {
  const u32 id = bits(text.encoding(), 0, 6);
  if (id != kMode && id != kHardwareId && id != kXcdId)
    unsupported("s_getreg_b32 of hardware register " + std::to_string(id));
  in.immediate = field_mask(text);
  in.destination = text.operand();
  in.sources[0] = Operand::constant(id);
  text.encoded_immediate();
  in.execute = [](Wave& wave, const Instruction& in) {
    const u32 value = read_hardware_register(wave, in.sources[0].value);
    wave.write(in.destination, (value & in.immediate) >> std::countr_zero(in.immediate));
  };
}

void decode_set_mode(Syntax& text, Instruction& in) {
  if (bits(text.encoding(), 0, 6) != kMode)
    unsupported(text.mnemonic() + " of a register other than MODE");
  in.immediate = field_mask(text);
  while (text.operands_left()) in.sources[0] = text.operand();
  text.encoded_immediate();
  in.execute = [](Wave& wave, const Instruction& in) {
    const u32 value = wave.read(in.sources[0]) << std::countr_zero(in.immediate);
    wave.mode = (wave.mode & ~in.immediate) | (value & in.immediate);
    if (bits(wave.mode, 0, 4)) unsupported("a rounding mode other than nearest-even");
  };
}

void wait_for_counters(Wave& wave, const Instruction& in) {
  const u32 lgkm = bits(in.immediate, 8, 4);
  wave.counters[kVmCounter].wait(bits(in.immediate, 0, 4) | bits(in.immediate, 14, 2) << 4);
  wave.counters[kLdsCounter].wait(lgkm);
  if (lgkm == 0) wave.counters[kSmemCounter].wait(0);  // scalar loads return in any order
}

void end_wave(Wave& wave, const Instruction&) {
  for (Counter& counter : wave.counters) counter.wait(0);
  wave.state = Wave::kEnded;
}

}  // namespace

void define_control() {
  for (const char* name : {"s_nop", "s_setprio", "s_sleep", "s_wakeup", "s_icache_inv",
                           "s_dcache_inv", "s_dcache_wb", "s_dcache_inv_vol", "s_dcache_wb_vol",
                           "s_incperflevel", "s_decperflevel", "s_ttracedata"}) {
    with_immediate(name, Unit::kScalar, [](Wave&, const Instruction&) {});
  }
  with_immediate("s_waitcnt", Unit::kWait, wait_for_counters);
  with_immediate("s_endpgm", Unit::kWait, end_wave, kEndsWave);
  with_immediate("s_barrier", Unit::kBarrier,
                 [](Wave& wave, const Instruction&) { wave.state = Wave::kAtBarrier; });
  with_immediate("s_trap", Unit::kScalar, [](Wave&, const Instruction&) {
    throw Stop{"crash", "the kernel trapped: a failed assert, or abort"};
  });

  with_immediate("s_branch", Unit::kBranch,
                 [](Wave& wave, const Instruction& in) { wave.next = in.target; });
  branch_if("scc0", {kScc, 1}, false);
  branch_if("scc1", {kScc, 1}, true);
  branch_if("vccz", {kVcc, 2}, false);
  branch_if("vccnz", {kVcc, 2}, true);
  branch_if("execz", {kExec, 2}, false);
  branch_if("execnz", {kExec, 2}, true);
  program_counter("s_getpc_b64", true, false);
  program_counter("s_setpc_b64", false, true);
  program_counter("s_swappc_b64", true, true);
  define("s_call_b64", [](Syntax& text, Instruction& in) {
    in.unit = Unit::kBranch;
    in.destination = text.operand();
    in.immediate = text.encoded_immediate();
    in.execute = [](Wave& wave, const Instruction& in) {
      const u64 base = reinterpret_cast<u64>(wave.launch->program().image());
      wave.write(in.destination, base + in.address + in.size);
      wave.next = in.target;
    };
  });

  define("s_setreg_b32", decode_set_mode);
  define("s_setreg_imm32_b32", decode_set_mode);
  define("s_getreg_b32", decode_get_register);
  define("s_sendmsg", [](Syntax& text, Instruction& in) {
    if (text.encoded_immediate() != 1) unsupported("a message other than MSG_INTERRUPT");
    in.sources[0] = Operand::of({kM0, 1});
    in.execute = [](Wave& wave, const Instruction&) { wave.launch->hostcall().serve(); };
  });
  // Clocks only have to advance.
  for (const char* name : {"s_memtime", "s_memrealtime"}) {
    define(name, [](Syntax& text, Instruction& in) {
      in.destination = text.operand();
      in.execute = [](Wave& wave, const Instruction& in) {
        wave.write(in.destination, 4 * wave.executed);
      };
    });
  }

  define("s_set_gpr_idx_on", [](Syntax& text, Instruction& in) {
    in.sources[0] = text.operand();
    in.destination = Operand::of({kM0, 1});
    in.immediate = bits(text.encoded_immediate(), 8, 4);
    in.execute = [](Wave& wave, const Instruction& in) {
      wave.regs.s[kM0] = in.immediate << 12 | bits(wave.read(in.sources[0]), 0, 8);
      wave.indexed_operands = in.immediate;
    };
  });
  with_immediate("s_set_gpr_idx_off", Unit::kScalar,
                 [](Wave& wave, const Instruction&) { wave.indexed_operands = 0; });
  // s_movrels reads, and s_movreld writes, the SGPR that lies M0 places after the one named.
  for (const std::string name :
       {"s_movrels_b32", "s_movrels_b64", "s_movreld_b32", "s_movreld_b64"}) {
    define(name, [name](Syntax& text, Instruction& in) {
      in.destination = text.operand();
      in.sources[0] = text.operand();
      in.sources[1] = Operand::of({kM0, 1});
      in.immediate = name.starts_with("s_movreld");
      in.execute = [](Wave& wave, const Instruction& in) {
        Operand from = in.sources[0], to = in.destination;
        RegisterRange& moved = (in.immediate ? to : from).reg;
        moved.first += std::min<u32>(wave.regs.s[kM0], kVcc);
        if (moved.end() > kVcc)
          throw Stop{"out-of-bounds", "indexes past the last scalar register"};
        wave.write(to, wave.read(from));
      };
    });
  }
}

}  // namespace gfx950
