// A code object's instructions, decoded once.
#pragma once

#include <atomic>
#include <string_view>
#include <vector>

#include "../machine/memory.hpp"
#include "value_flow.hpp"

namespace gfx950 {

class Program {
 public:
  // `listing` has one line for each instruction: address, size and text.
  Program(const u8* image, std::string_view listing);

  const u8* image() const { return image_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  // The instruction at an offset into the image; one that stops the launch if there is none.
  const Instruction* at(u64 address) const;

  void confine(u64 address, u32 first, u32 end) {
    Instruction& in = instructions_[at(address)->index];
    in.array_first = first, in.array_end = end;
  }

  ValueUse use_of(const Instruction& load) const;
  // Whether it has a compare-and-swap of global memory.
  bool swaps() const { return swaps_; }
  // Whether any instruction could take a write to this space as a signal.
  bool may_hear(Space space, bool is_declared) const {
    return waits_in_[int(space)] || (is_declared && listens_in_[int(space)]);
  }

 private:
  void find_listeners();

  const u8* image_;
  std::vector<Instruction> instructions_;
  bool swaps_ = false;
  bool waits_in_[2] = {}, listens_in_[2] = {};  // global memory, and LDS
  mutable std::vector<std::atomic<u8>> uses_;   // found on demand; 0 until then
};

}  // namespace gfx950
