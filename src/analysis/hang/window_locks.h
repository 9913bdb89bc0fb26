// Who holds the locks on MPI's windows, as far as the listed calls show.
#pragma once

#include <vector>

#include "analysis/hang/job_state.h"

namespace ringside {

// The other ranks whose locks conflict with that of a call that locks, flushes or unlocks. A
// library may take a lock only at the first flush or at the unlock.
std::vector<RankIndex> find_lock_holders(const JobState& state, const Wait& wait);

}  // namespace ringside
