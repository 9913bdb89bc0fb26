#pragma once

#include "analysis/finding.h"
#include "model/profile/replay.h"

namespace ringside {

// Reads the profile to compare what each straggler and its peers did while it was late.
void find_differences(const Selection& whole, Diagnosis& diagnosis);

}  // namespace ringside
