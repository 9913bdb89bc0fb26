#pragma once

#include "interpret/attempts.h"
#include "model/profile/replay.h"

namespace ringside {

// The job's agents, and others that ran beside them.
Selection select_job(const Attempts& attempts, const Job& job);

// For a recording in which nothing communicated. A run is a new attempt if its host, and rank if it
// has one, had ended an earlier run. 0 means the latest. Throws if there is no such attempt.
Selection select_run(const Attempts& attempts, int attempt);

}  // namespace ringside
