// Which of a rank's operations it waits in. Beyond an operation's own state, that depends on what
// its partners have done.
#pragma once

#include <vector>

#include "analysis/hang/job_state.h"

namespace ringside {

// Fills in the rank's waits from `candidates`, its operations in order. The job's state need only
// know how many operations each rank has made.
void find_waits(const JobState& state, const Rank& rank, std::vector<Wait> candidates,
                RankState& rank_state);

// The same for those that hold its threads. It is not known which of the requests of one wait are
// complete already.
std::vector<Wait> find_host_waits(const JobState& state, const std::vector<Wait>& candidates,
                                  RankState& rank_state);

}  // namespace ringside
