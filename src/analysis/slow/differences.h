#pragma once

#include "analysis/finding.h"
#include "model/profile/replay.h"

namespace ringside {

// Reads the profile for what each late rank did while it was late, against what its like did.
void find_differences(const Selection& whole, Diagnosis& diagnosis);

}  // namespace ringside
