#include "report/featured_ranks.h"

#include <algorithm>

#include "model/stacks.h"

namespace ringside {

std::vector<std::vector<RankIndex>> featured_groups(const Job& job, const Finding& finding) {
  const bool has_culprits = !finding.culprits.empty();
  std::vector<std::vector<RankIndex>> groups =
      group_by_stack(job, has_culprits ? finding.culprits : finding.suspects,
                     finding.stalled_since != 0 ? finding.stalled_since : kNever);
  groups.resize(std::min(groups.size(), has_culprits ? kMostFeaturedCulprits : 1));
  // A culprit that has ended has no stack, but a waiting rank's shows where the program stopped.
  const auto is_gone = [&](RankIndex rank) {
    return job.ranks[rank].process->ended != 0 && !has_stacks_for(job.ranks[rank], finding);
  };
  if (std::ranges::all_of(groups, [&](const auto& group) { return is_gone(group[0]); })) {
    const auto waiter = std::ranges::find_if_not(finding.waiting, is_gone);
    if (waiter != finding.waiting.end()) groups.push_back({*waiter});
  }
  return groups;
}

std::vector<RankIndex> featured_ranks(const Job& job, const Finding& finding) {
  std::vector<RankIndex> ranks;
  for (const std::vector<RankIndex>& group : featured_groups(job, finding)) {
    ranks.push_back(group[0]);
  }
  return ranks;
}

bool has_stacks_for(const Rank& rank, const Finding& finding) {
  const Nanoseconds taken = rank.process->snapshot.taken;
  return finding.stalled_since != 0 && taken >= finding.stalled_since;
}

}  // namespace ringside
