// What a program does with the value that a load or an atomic returns. Machine code does not mark a
// flag in LDS as atomic, so this is how a flag is told from data.
#pragma once

#include "instruction.hpp"

namespace gfx950 {

// Whether it is the load of a spin loop: one that stores nothing, and asks again in the same words
// until the value lets it leave. Compilers often copy the first turn out of the loop; that counts.
bool waits_for_value(const Instruction& load);

struct ValueUse {
  bool steers;      // it decides a branch, or as an atomic's result, an address
  bool guesses;     // it is what a compare-and-swap expects
  bool is_matched;  // it is tested for equality
};

ValueUse follow_value(const Instruction& load);

}  // namespace gfx950
