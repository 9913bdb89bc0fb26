#pragma once

#include <span>

#include "analysis/slow/schedule.h"

namespace ringside {

// The library's thread notices kernels late when it lacks a core. This moves one rank's stops back
// to the times that its GPU stamped, where that counts nanoseconds.
void trust_device_clock(std::span<Stop> stops);

}  // namespace ringside
