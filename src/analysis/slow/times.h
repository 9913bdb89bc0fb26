#pragma once

#include "analysis/slow/candidates.h"

namespace ringside {

TimeBreakdown break_down_time(const Timing& timing);

}  // namespace ringside
