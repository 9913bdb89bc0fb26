// Tells a rank that died, and took the job down, from a job that was ended all at once.
#pragma once

#include "analysis/hang/endings.h"

namespace ringside {

// The ranks that ended distinctly before the rest, while others needed them, and not as the victims
// of an earlier stall. Sorted.
std::vector<RankIndex> find_first_failures(const JobState& state,
                                           const std::vector<std::optional<RankEnding>>& endings);

}  // namespace ringside
