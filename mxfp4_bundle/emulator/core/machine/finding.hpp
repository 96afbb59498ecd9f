// Something wrong that a launch did, and where.
#pragma once

#include "wave.hpp"

namespace gfx950 {

enum class Severity { kWarning, kError };

constexpr u32 kNoAddress = ~0u;

struct Finding {
  const char* kind;
  Severity severity;
  std::string message;
  u32 launch;  // its number on the device
  u32 address;
  u32 related_address;  // the other instruction involved, if there is one
  std::array<u32, 3> workgroup;
  int wave;
  int lane;
  std::array<u32, 4> calls;  // that led here, innermost first
  u64 count = 1;
};

}  // namespace gfx950
