// Fixed-width names and lane helpers used everywhere in the emulator.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

namespace gfx950 {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f32 = float;
using f64 = double;
using std::bit_cast;

constexpr int kLanes = 64;
constexpr u64 kAllLanes = ~u64{0};
constexpr int kMaxWaves = 16;  // in one workgroup

// One vector register.
using Lanes = u32[kLanes];

template <class F>
inline void for_lanes(u64 lanes, F visit) {
  for (; lanes; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

inline void copy_lanes(u32* to, const u32* from, u64 lanes) {
  if (lanes == kAllLanes) return void(std::memmove(to, from, sizeof(Lanes)));
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = lanes >> lane & 1 ? from[lane] : to[lane];
}

constexpr u32 bits(u64 value, int first, int count) {
  return value >> first & ((u64{1} << count) - 1);
}

// Thrown to end a launch early; it becomes a finding of this kind.
struct Stop {
  const char* kind;
  std::string message;
};

[[noreturn]] inline void unsupported(const std::string& what) {
  throw Stop{"unsupported", what + " is not modelled"};
}

}  // namespace gfx950
