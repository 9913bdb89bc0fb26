#pragma once

#include "model/attempts.h"

namespace ringside {

// What the recording lacks, such that the attempt may have hung unseen, as a sentence; or "".
// `job` is null if nothing in the recording communicated.
std::string describe_missing_data(const Attempts& attempts, const Job* job);

}  // namespace ringside
