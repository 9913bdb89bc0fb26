#pragma once

#include <span>

#include "analysis/slow/schedule.h"

namespace ringside {

// The library's thread notices kernels late when it lacks a core. This moves one rank's tasks back
// to the GPU's own timestamps, provided that those count nanoseconds.
void trust_device_clock(std::span<Task> tasks);

}  // namespace ringside
