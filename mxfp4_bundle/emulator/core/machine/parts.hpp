// Runs a launch on several cores, in parts of consecutive workgroups.
//
// Workgroups that share no written word cannot tell in which order they ran. So the parts run side
// by side on that hope, and if it fails their stores are undone, and the caller runs the launch
// whole. The parts follow from the grid alone, so any number of cores gives the same findings.
#pragma once

#include <functional>

#include "launch.hpp"

namespace gfx950 {

u64 count_parts(const Dispatch& dispatch);

// `equip` gives a part its observers. On success `whole` holds the counts and the findings.
bool run_in_parts(Launch& whole, GlobalMemory& memory, const std::function<void(Launch&)>& equip);

}  // namespace gfx950
