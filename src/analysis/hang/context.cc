#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "base/sorting.h"

namespace ringside {

Finding HangContext::blame(const Roots& roots) const {
  Finding finding;
  for (const Root* root : roots) {
    finding.culprits.insert(finding.culprits.end(), root->ranks.begin(), root->ranks.end());
    finding.note_stall(root->since, root->quiet);
    const Wait* awaited =
        root->awaited_collective != nullptr ? root->awaited_collective : root->awaited_p2p;
    if (!finding.call && awaited != nullptr) finding.call = awaited->reference();
  }
  sort_unique(finding.culprits);
  finding.waiting = graph.waiting_for(roots);
  return finding;
}

Finding HangContext::blame_apart(const Roots& roots) const {
  Finding finding = blame(roots);
  std::erase_if(finding.waiting,
                [&](RankIndex rank) { return std::ranges::binary_search(finding.culprits, rank); });
  return finding;
}

Finding HangContext::blame_departed(std::vector<RankIndex> ranks) const {
  sort_unique(ranks);
  Roots roots;
  for (const Root& root : graph.roots()) {
    if (root.departed && std::ranges::binary_search(ranks, root.ranks[0])) {
      roots.push_back(&root);
    }
  }
  Finding finding = blame(roots);
  finding.culprits = std::move(ranks);
  return finding;
}

const Wait* HangContext::front_wait(RankIndex rank) const {
  const std::vector<Wait>& waits = state.of(rank).waits;
  for (const Wait& wait : waits) {
    if (!wait.is_draining()) return &wait;
  }
  return waits.empty() ? nullptr : waits.data();
}

}  // namespace ringside
