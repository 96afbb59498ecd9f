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

}  // namespace gfx950
