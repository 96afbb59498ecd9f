// hazard: two instructions stand closer than the wait states that the hardware leaves to software.
// The rules follow the chip: the CDNA4 ISA guide (4.5, 7.3 and 7.6), and reports from hardware
// where they ask for more. LLVM pads less in places, so compiled code can have hazards too.
#include "checks.hpp"

namespace gfx950 {
namespace {

constexpr int kLongestRule = 20;

bool touches(const std::vector<RegisterRange>& ranges, RegisterRange range) {
  return std::ranges::any_of(ranges, [&](RegisterRange other) { return other.overlaps(range); });
}

bool is_first_or_second_source(const Instruction& in, RegisterRange range) {
  return in.sources[0].reg.overlaps(range) || in.sources[1].reg.overlaps(range);
}

// A scale is an instruction of its own, in front of the same opcode.
bool is_same_operation(const Instruction& a, const Instruction& b) {
  const auto opcode = [](std::string_view name) { return name.substr(name.find("32_")); };
  return opcode(a.mnemonic) == opcode(b.mnemonic);
}

int after_matrix(const Instruction& first, const Instruction& second) {
  const RegisterRange result = first.destination.reg;
  const bool is_f32 = first.has(kF32Matrix), is_short = first.passes == 2;
  const int latency = first.passes + (is_f32 ? 2 : is_short ? 3 : 4);
  if (second.unit != Unit::kMatrix) {
    if (touches(second.reads, result) || touches(second.writes, result)) return latency;
    return !is_f32 && touches(second.writes, first.sources[2].reg) ? first.passes - 1 : 0;
  }
  for (int i : {0, 1, 3, 4}) {
    if (second.sources[i].reg.overlaps(result)) return latency;
  }
  const RegisterRange accumulator = second.sources[2].reg;
  if (!accumulator.overlaps(result) || (is_f32 && !second.has(kF32Matrix))) return 0;
  // The sum is forwarded only between equal instructions (llvm/llvm-project 218363).
  if (accumulator == result && is_same_operation(first, second)) return is_short ? 2 : 0;
  return is_f32 ? first.passes : first.passes + 2 - (is_short && second.has(kF32Matrix));
}

int after_vector_result(const Instruction& first, RegisterRange written,
                        const Instruction& second) {
  const bool reads = touches(second.reads, written), writes = touches(second.writes, written);
  if (first.has(kDot) && (reads || writes)) {
    if (first.mnemonic != second.mnemonic || is_first_or_second_source(second, written)) return 3;
  }
  if (reads && (second.unit == Unit::kMatrix || second.has(kDpp | kLaneSwap))) return 2;
  if (reads && second.has(kLaneAccess)) return 1;
  if (!second.is_valu()) return 0;
  if (first.has(kPartialWrite) && (reads || writes)) return 1;
  if (first.has(kLowByteWrite) && second.has(kPartialWrite | kLowByteWrite) && writes) return 1;
  return reads && first.has(kTranscendental) && !second.has(kTranscendental);
}

int after_scalar_result(RegisterRange written, const Instruction& second) {
  if (written.overlaps({kExec, 2})) {
    if (second.has(kDpp)) return 5;
    if (second.unit == Unit::kMatrix || second.has(kLaneAccess | kLaneSwap)) return 4;
  }
  if (!touches(second.reads, written)) return 0;
  if (second.unit == Unit::kVmem) return 5;
  if (second.has(kLaneAccess) && second.sources[1].reg.overlaps(written)) return 4;
  if (second.has(kDivFmas) && second.sources[3].reg.overlaps(written)) return 4;
  if (second.has(kCarryIn) && !is_first_or_second_source(second, written)) return 0;
  return second.is_valu() ? 2 : 0;
}

bool needs_settled_m0(const Instruction& in) {
  return in.has(kToLds) || in.mnemonic.starts_with("s_movrel") || in.mnemonic == "s_sendmsg";
}

int required_wait_states(const Instruction& first, const Instruction& second) {
  int required = 0;
  switch (first.unit) {
    case Unit::kMatrix:
      return after_matrix(first, second);
    case Unit::kScalar:
      return needs_settled_m0(second) && touches(first.writes, {kM0, 1});
    case Unit::kVmem: {
      const RegisterRange data = first.sources[kData].reg;
      if (data.count <= 2 || !second.is_valu() || !touches(second.writes, data)) return 0;
      // With a scalar offset the guide asks for none, but gfx950 needs one (llvm/llvm-project
      // 197267).
      return first.sources[kScalarOffset].kind == Operand::kRegister ? 1 : 2;
    }
    case Unit::kVector:
      for (RegisterRange written : first.writes) {
        required =
            std::max(required, written.is_vector() ? after_vector_result(first, written, second)
                                                   : after_scalar_result(written, second));
      }
      return required;
    default:
      return 0;
  }
}

// The pairs that code has been seen to get away with on the chip: the first three in submissions
// that the leaderboard accepted, and the last in AMD's assembly GEMMs.
bool is_tolerated(const Instruction& first, const Instruction& second) {
  const auto writes_part = [](const Instruction& in) {
    return in.has(kPartialWrite | kLowByteWrite);
  };
  if (first.unit == Unit::kMatrix)
    return second.unit == Unit::kLds && touches(second.reads, first.destination.reg);
  if (first.unit == Unit::kVector && first.destination.reg.is_vector() && !first.has(kDot))
    return second.unit == Unit::kMatrix || (writes_part(first) && writes_part(second));
  return first.unit == Unit::kScalar && second.has(kToLds);
}

class HazardCheck : public Observer {
 public:
  explicit HazardCheck(Launch& launch)
      : launch_(launch), checked_paths_(launch.program().instructions().size()) {}

  void workgroup_starts(Workgroup& group) override {
    for (auto& wave : group.waves) histories_.claim(wave->slot) = {};
  }

  // Hazards depend only on the instructions just run, so each path is checked once.
  void before(Wave& wave, const Instruction&) override {
    const Instruction& in = *wave.current;
    History& history = histories_[wave.slot];
    const Instruction* previous = history.back(wave, 1);
    if (wave.executed - history.last_jump > kLongestRule) history.path = 1;
    if (previous && previous + 1 != &in) {
      history.path = history.path << 20 | previous->index;
      history.last_jump = wave.executed;
    }
    auto& checked = checked_paths_[in.index];
    if (std::ranges::find(checked, history.path) == checked.end()) {
      checked[wave.executed % checked.size()] = history.path;
      check(wave, history, in);
    }
    history.recent[wave.executed % history.recent.size()] = &in;
  }

 private:
  struct History {
    std::array<const Instruction*, 32> recent = {};
    u64 path = 1;  // the last jumps, while they are within reach of a rule
    u64 last_jump = 0;

    const Instruction* back(const Wave& wave, int steps) const {
      return recent[(wave.executed - steps) % recent.size()];
    }
  };

  void check(const Wave& wave, const History& history, const Instruction& in) {
    std::vector<RegisterRange> newer_results;  // of MFMAs, which take over from older ones
    for (int steps = 1, between = 0; between < kLongestRule && history.back(wave, steps); ++steps) {
      const Instruction& first = *history.back(wave, steps);
      int required = required_wait_states(first, in);
      if (first.unit == Unit::kMatrix) {
        if (touches(newer_results, first.destination.reg)) required = 0;
        newer_results.push_back(first.destination.reg);
      }
      if (between < required) {
        launch_.report(
            wave, "hazard", is_tolerated(first, in) ? Severity::kWarning : Severity::kError, -1,
            [&] {
              return in.mnemonic + " needs " + std::to_string(required) + " wait state" +
                     (required > 1 ? "s" : "") + " after " + first.mnemonic + " and has " +
                     std::to_string(between);
            },
            first.address);
        if (!is_tolerated(first, in)) return;  // a warning must not hide an error further back
      }
      between += first.wait_states;
    }
  }

  Launch& launch_;
  Slots<History> histories_;
  std::vector<std::array<u64, 3>> checked_paths_;
};

}  // namespace

std::unique_ptr<Observer> check_hazards(Launch& launch) {
  return std::make_unique<HazardCheck>(launch);
}

}  // namespace gfx950
