#pragma once

#include <vector>

#include "analysis/finding.h"

namespace ringside {

inline constexpr std::size_t kMostFeaturedCulprits = 3;

// The ranks whose state and stack a finding is shown with.
std::vector<RankIndex> featured_ranks(const Job& job, const Finding& finding);

// Whether the rank's stacks were taken during the finding's stall.
bool has_stacks_for(const Rank& rank, const Finding& finding);

// The frames that best show where a rank is, innermost first: those of the thread that communicates
// or else the main thread, in Python if possible, and without the C library's start-up.
std::vector<const StackFrame*> representative_stack(const Rank& rank);

}  // namespace ringside
