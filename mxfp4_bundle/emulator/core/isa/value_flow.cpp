#include "value_flow.hpp"

#include <bitset>
#include <map>

namespace gfx950 {
namespace {

constexpr size_t kLongestLoop = 96;
constexpr int kSearchSteps = 2000;

// A set of registers. LDS and scratch together count as one more.
class Places {
 public:
  void set(RegisterRange range, bool value = true) {
    for (int reg = range.first; reg < range.end(); ++reg) bits_[reg] = value;
  }
  bool holds(RegisterRange range) const {
    for (int reg = range.first; reg < range.end(); ++reg) {
      if (bits_[reg]) return true;
    }
    return false;
  }
  bool feeds(const Instruction& in) const {
    return std::ranges::any_of(in.reads, [&](RegisterRange range) { return holds(range); });
  }
  // Afterwards the instruction's results are in the set if what it read was.
  void pass_through(const Instruction& in) {
    const bool is_fed = feeds(in);
    for (RegisterRange range : in.writes) set(range, is_fed);
  }
  // False if the other set adds nothing.
  bool absorb(const Places& other) { return std::exchange(bits_, bits_ | other.bits_) != bits_; }
  bool is_empty() const { return bits_.none(); }

  static constexpr RegisterRange kMemory{kRegisters, 1};

 private:
  std::bitset<kRegisters + 1> bits_;
};

using Path = std::vector<const Instruction*>;

bool jumps_to_register(const Instruction& in) { return in.unit == Unit::kBranch && !in.target; }

// A call is stepped over.
template <class Visit>
void for_successors(const Instruction& in, Visit visit) {
  if (in.target) visit(*in.target);
  const bool is_jump = in.unit == Unit::kBranch && !in.has(kConditional) && !in.destination.kind;
  if (!is_jump && in.size && !in.has(kEndsWave)) visit((&in)[1]);
}

bool is_quiet(const Instruction& in) {
  return !in.has(kStore | kToLds) && (!in.has(kAtomic) || in.destination.kind) &&
         in.unit != Unit::kMatrix && in.unit != Unit::kBarrier;
}

// Tries the short paths that go on from `path` with no effect on memory, until `accept` takes one.
template <class Accept>
bool has_quiet_path(Path& path, int& steps, Accept accept) {
  bool found = false;
  for_successors(*path.back(), [&](const Instruction& next) {
    if (found || --steps < 0 || !is_quiet(next) || (found = accept(path, next))) return;
    if (path.size() == kLongestLoop || std::ranges::count(path, &next)) return;
    path.push_back(&next);
    found = has_quiet_path(path, steps, accept);
    path.pop_back();
  });
  return found;
}

template <class Accept>
bool has_quiet_path(const Instruction& from, Accept accept) {
  Path path{&from};
  int steps = kSearchSteps;
  return has_quiet_path(path, steps, accept);
}

bool branches_on_first_load(const Path& path) {
  Places loaded;
  loaded.set(path[0]->destination.reg);
  for (size_t i = 1; i < path.size(); ++i) {
    if (path[i]->has(kConditional) && loaded.feeds(*path[i])) return true;
    loaded.pass_through(*path[i]);
  }
  return false;
}

// Unlike a search, which loads from another place in each turn.
bool asks_the_same(const Path& loop) {
  Places varying;
  for (const Instruction* in : loop) {
    for (RegisterRange range : in->writes) varying.set(range);
  }
  for (int turn = 0; turn < 2; ++turn) {
    for (const Instruction* in : loop) {
      varying.pass_through(*in);
      if (in->has(kAccessesMemory)) varying.set(in->destination.reg);
    }
  }
  return !varying.feeds(*loop[0]);
}

bool spins(const Instruction& load) {
  return has_quiet_path(load, [&](const Path& path, const Instruction& next) {
    return &next == &load && branches_on_first_load(path) && asks_the_same(path);
  });
}

// Nobody computes a flag in floating point.
bool is_arithmetic(const Instruction& in) {
  return in.unit == Unit::kMatrix || (in.unit == Unit::kVector && is_float(in.destination.type));
}

bool tests_equality(const Instruction& in) {
  const auto has = [&](const char* part) { return in.mnemonic.find(part) != std::string::npos; };
  return has("_cmp") && (has("_eq_") || has("_ne_") || has("_lg_"));
}

void follow_through(const Instruction& in, Places& places, bool survives_constants) {
  const bool is_private = in.unit == Unit::kLds || in.has(kScratch);
  if (is_private && places.holds(in.sources[kData].reg)) places.set(Places::kMemory);
  // Where lanes' paths meet, some lanes get a constant and the others keep the value.
  if (survives_constants && in.mnemonic == "v_mov_b32" && in.sources[0].kind == Operand::kConstant)
    return;
  places.pass_through(in);
  if (is_arithmetic(in)) places.set(in.destination.reg, false);
  if (in.has(kAccessesMemory))
    places.set(in.destination.reg, is_private && places.holds(Places::kMemory));
}

ValueUse follow(const Instruction& load, bool survives_constants) {
  ValueUse use = {};
  std::map<const Instruction*, Places> reached;
  std::vector<const Instruction*> pending;
  const auto leave = [&](const Instruction& in, const Places& places) {
    for_successors(in, [&](const Instruction& next) {
      if (!places.is_empty() && reached[&next].absorb(places)) pending.push_back(&next);
    });
  };
  Places loaded;
  loaded.set(load.destination.reg);
  leave(load, loaded);
  while (!pending.empty()) {
    const Instruction& in = *pending.back();
    pending.pop_back();
    Places places = reached[&in];
    if (in.has(kAccessesMemory)) {
      use.guesses |= in.has(kAtomic) && places.holds(in.sources[kSecondData].reg);
      for (MemoryOperand part : {kVectorAddress, kScalarBase, kScalarOffset})
        use.steers |= load.has(kAtomic) && places.holds(in.sources[part].reg);
    }
    use.is_matched |= tests_equality(in) && places.feeds(in);
    use.steers |= in.has(kConditional) && places.feeds(in);
    use.steers |= jumps_to_register(in) && places.holds({kVgpr, 1});  // as an argument or a result
    follow_through(in, places, survives_constants);
    use.steers |= places.holds({kExec, 2});
    leave(in, places);
  }
  return use;
}

}  // namespace

bool waits_for_value(const Instruction& load) {
  return has_quiet_path(load, [&](const Path& path, const Instruction& next) {
    return next.mnemonic == load.mnemonic && next.offsets[0] == load.offsets[0] &&
           branches_on_first_load(path) && spins(next);
  });
}

ValueUse follow_value(const Instruction& load) {
  ValueUse use = follow(load, true);
  use.guesses = follow(load, false).guesses;  // a constant in its place is no guess
  return use;
}

}  // namespace gfx950
