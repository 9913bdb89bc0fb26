#pragma once

#include <vector>

#include "analysis/finding.h"

namespace ringside {

inline constexpr std::size_t kMostFeaturedCulprits = 3;

// The ranks whose state and stack a finding is shown with, grouped by stack; and each group's
// first.
std::vector<std::vector<RankIndex>> featured_groups(const Job& job, const Finding& finding);
std::vector<RankIndex> featured_ranks(const Job& job, const Finding& finding);

// Whether the rank's stacks were taken during the finding's stall.
bool has_stacks_for(const Rank& rank, const Finding& finding);

}  // namespace ringside
