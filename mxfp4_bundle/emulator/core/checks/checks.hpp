// The checks. Each is an observer of one launch.
#pragma once

#include "../machine/launch.hpp"

namespace gfx950 {

// The loads that first brought undefined data into a register. They outlive a launch, because
// undefined data does. Number 0 stands for memory that nothing has written.
using UndefinedOrigins = std::vector<Finding>;

std::unique_ptr<Observer> check_waits(Launch& launch);
std::unique_ptr<Observer> check_hazards(Launch& launch);
std::unique_ptr<Observer> check_races(Launch& launch);
std::unique_ptr<Observer> check_undefined(Launch& launch, UndefinedOrigins& origins);

}  // namespace gfx950
