// A program may keep a receive open, or keep testing a request, while it works on other threads.
// Such a call holds nothing up, and often only the rank's stacks can tell it from one that does.
#pragma once

#include "analysis/hang/job_state.h"

namespace ringside {

// `candidates` are the rank's calls on the host, in order. Notes in `rank_state` whether the answer
// depends on stacks.
bool is_listener(const Wait& wait, const std::vector<Wait>& candidates, Nanoseconds cutoff,
                 RankState& rank_state);

// The same for a call that is polled.
bool is_polled_beside_work(const Wait& wait, RankState& rank_state);

}  // namespace ringside
