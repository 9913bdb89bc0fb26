#pragma once

#include "analysis/slow/candidates.h"

namespace ringside {

// Adds the timing up, for outputs.
Pace measure_pace(const Timing& timing);

}  // namespace ringside
