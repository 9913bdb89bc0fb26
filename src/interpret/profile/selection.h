#pragma once

#include "interpret/attempts.h"
#include "model/profile/replay.h"

namespace ringside {

// Selects the folders of the job's agents, and of others that ran at the same time.
Selection select_job(const Attempts& attempts, const Job& job);

// For a recording in which nothing communicated. An agent starts a new attempt if an earlier one
// with its host and rank has ended. 0 means the latest. Throws if there is no such attempt.
Selection select_run(const Attempts& attempts, int attempt);

}  // namespace ringside
