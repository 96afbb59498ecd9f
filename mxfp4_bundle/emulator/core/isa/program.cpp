#include "program.hpp"

#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "opcodes.hpp"

namespace gfx950 {
namespace {

std::unordered_map<std::string, Decoder> decoders;

void define_all() {
  for (auto family :
       {define_scalar, define_control, define_integer, define_float, define_compare, define_convert,
        define_convert_fp6, define_cross_lane, define_matrix, define_global_memory, define_lds}) {
    family();
  }
}

// An instruction that is not modelled only matters once a wave reaches it.
Instruction decode(std::string_view text, u32 encoding) {
  Instruction in;
  Syntax syntax(text, encoding);
  try {
    const auto decoder = decoders.find(syntax.mnemonic());
    if (decoder == decoders.end()) unsupported("the instruction " + syntax.mnemonic());
    decoder->second(syntax, in);
    syntax.finish();
    in.list_registers();
  } catch (const Stop& stop) {
    in = {};
    in.problem = stop.message;
    in.execute = [](Wave&, const Instruction& in) { throw Stop{"unsupported", in.problem}; };
  }
  in.mnemonic = syntax.mnemonic();
  return in;
}

}  // namespace

void define(const std::string& mnemonic, Decoder decoder) {
  decoders[mnemonic] = std::move(decoder);
}

void Instruction::list_registers() {
  for (const Operand& source : sources) {
    if (source.kind == Operand::kRegister) reads.push_back(source.reg);
  }
  for (const Operand* result : {&destination, &second_destination}) {
    if (result->kind == Operand::kRegister) writes.push_back(result->reg);
  }
}

Program::Program(const u8* image, std::string_view listing) : image_(image) {
  static std::once_flag defined;
  std::call_once(defined, define_all);
  while (!listing.empty()) {
    const std::string line(listing.substr(0, listing.find('\n')));
    listing.remove_prefix(std::min(line.size() + 1, listing.size()));
    char* text;
    const u32 address = std::strtoul(line.c_str(), &text, 10);
    const u32 size = std::strtoul(text, &text, 10);
    u32 encoding;
    std::memcpy(&encoding, image + address, sizeof encoding);
    Instruction& in = instructions_.emplace_back(decode(text, encoding));
    in.address = address;
    in.size = size;
  }
  Instruction& nowhere = instructions_.emplace_back();
  nowhere.address = ~0u;
  nowhere.execute = [](Wave&, const Instruction&) {
    throw Stop{"crash", "a wave left the kernel's code"};
  };
  for (Instruction& in : instructions_) {
    in.index = &in - instructions_.data();
    if (in.unit == Unit::kBranch && (in.has(kConditional) || !in.sources[0].kind))
      in.target = at(in.address + 4 + 4 * i16(in.immediate));
  }
  uses_ = std::vector<std::atomic<u8>>(instructions_.size());
  find_listeners();
}

void Program::find_listeners() {
  swaps_ = std::ranges::any_of(instructions_, [](const Instruction& in) {
    return in.unit == Unit::kVmem && in.sources[kSecondData].is_vector();
  });
  for (Instruction& in : instructions_) {
    if (!in.has(kAccessesMemory) || !in.destination.kind || in.has(kScratch)) continue;
    if (waits_for_value(in)) in.traits |= kWaits;
    for (Space space : {Space::kGlobal, Space::kLds}) {
      if (!in.has(kFlat) && (in.unit == Unit::kLds) != (space == Space::kLds)) continue;
      waits_in_[int(space)] |= in.has(kWaits);
      listens_in_[int(space)] |= in.has(kAtomic | kScoped);
    }
  }
}

ValueUse Program::use_of(const Instruction& load) const {
  std::atomic<u8>& known = uses_[load.index];
  if (!known) {
    const ValueUse use = follow_value(load);
    known = 8 | use.is_matched << 2 | use.guesses << 1 | use.steers;
  }
  return {bool(known & 1), bool(known & 2), bool(known & 4)};
}

const Instruction* Program::at(u64 address) const {
  const auto found = std::ranges::lower_bound(instructions_, address, {}, &Instruction::address);
  // A branch may land in alignment padding, which runs as no-ops and is not listed.
  const bool is_code = found != instructions_.end() && found->address - address < 256;
  return is_code ? &*found : &instructions_.back();
}

}  // namespace gfx950
