// The checks. Each is an observer of one launch.
#pragma once

#include "../machine/launch.hpp"

namespace gfx950 {

// The loads that first brought junk into a register. They outlive a launch, because junk does.
// Number 0 stands for memory that nothing has written.
using JunkOrigins = std::vector<Finding>;

std::unique_ptr<Observer> check_waits(Launch& launch);
std::unique_ptr<Observer> check_hazards(Launch& launch);
std::unique_ptr<Observer> check_races(Launch& launch);
std::unique_ptr<Observer> check_junk(Launch& launch, JunkOrigins& origins);

// Calls `visit(lane, word, dword, bytes)` for each aligned dword that an access touches: `word`
// counts within the lane's data, and `bytes` has a bit for each byte touched.
template <class F>
inline void for_dwords(const Access& access, F visit) {
  const int words = access.words();
  for_lanes(access.lanes, [&](int lane) {
    u32 bytes = bits(~0u, 0, access.bytes) << access.offset[lane] % 4;
    for (int i = 0; bytes; ++i, bytes >>= 4) {
      visit(lane, std::min(i, words - 1), access.offset[lane] / 4 + i, bytes & 15);
    }
  });
}

}  // namespace gfx950
