#include "diagnosis/diagnose.h"

#include <algorithm>

#include "diagnosis/idle_servers.h"
#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"
#include "diagnosis/remarks.h"
#include "diagnosis/wait_groups.h"
#include "support/parallel.h"

namespace ringside {
namespace {

struct SortedRoots {
  Roots absent;
  Roots unposted;
  Roots gpu_blocked;
  Roots cycles;
  Roots stuck;
  // Inside a call that, as far as is known, everybody has made.
  Roots in_flight;
};

// A rank whose last call shows no end may be stuck in it, for a rank that is gone or whose data is.
bool may_wait_unseen(const Evidence& evidence, RankIndex rank) {
  const std::vector<Call>& calls = evidence.job.ranks[rank].calls;
  return evidence.scene.of(rank).last_call_unseen &&
         (!evidence.endings.first_to_go().empty() ||
          evidence.scene.has_unknown_members(calls.back().seat.communicator));
}

Roots& place_for(const Evidence& evidence, const Root& root, SortedRoots& sorted) {
  if (root.ranks.size() > 1) return sorted.cycles;
  const RankIndex rank = root.ranks[0];
  const Wait* wait = evidence.front_wait(rank);
  const bool awaited = root.awaited_collective != nullptr || root.awaited_p2p != nullptr;
  if (awaited && evidence.job.ranks[rank].process->log.status.frozen != 0) return sorted.absent;
  if (wait != nullptr && wait->is_management()) return sorted.stuck;
  if (may_wait_unseen(evidence, rank)) return sorted.in_flight;
  if (wait == nullptr) return root.awaited_collective != nullptr ? sorted.absent : sorted.unposted;
  if (awaited && wait->stage == Wait::Stage::kGrouping) return sorted.absent;
  return wait->stage == Wait::Stage::kQueued ? sorted.gpu_blocked : sorted.in_flight;
}

std::vector<Finding> explain_stall(const Evidence& evidence) {
  SortedRoots roots;
  const std::vector<bool> unhindered = find_unhindered_creations(evidence.job);
  for (const Root& root : evidence.graph.roots()) {
    if (root.stalled && !root.departed && !may_still_return(evidence, root, unhindered)) {
      place_for(evidence, root, roots).push_back(&root);
    }
  }
  std::vector<Finding> findings;
  const auto add = [&](std::optional<Finding> finding) {
    if (finding) findings.push_back(as_init_if_unjoined(evidence, std::move(*finding)));
  };
  add(find_dead(evidence));
  add(find_left(evidence));
  add(find_unposted_before_closing(evidence));
  if (!roots.absent.empty()) add(explain_absent(evidence, roots.absent));
  if (!roots.unposted.empty()) add(explain_unposted(evidence, roots.unposted));
  if (!roots.gpu_blocked.empty()) add(explain_gpu_blocked(evidence, roots.gpu_blocked));
  for (const Root* cycle : roots.cycles) {
    std::optional<Finding> cause = find_left_in_cycle(evidence, *cycle);
    if (!cause) cause = find_unposted_in_cycle(evidence, *cycle);
    add(cause ? std::move(cause) : explain_deadlock(evidence, *cycle));
  }
  add(find_unformed(evidence, roots.in_flight));
  if (!roots.in_flight.empty()) add(find_stalled_links(evidence, roots.in_flight));
  // Any other cause also keeps ranks from closing their communicators.
  if (findings.empty()) add(find_exited_without_closing(evidence, roots.stuck));
  if (!roots.stuck.empty() && findings.empty()) add(explain_stuck(evidence, roots.stuck));
  if (!roots.in_flight.empty() && findings.empty()) add(explain_nothing(evidence, roots.in_flight));
  return findings;
}

void note_stall(Finding& finding, Nanoseconds since, Nanoseconds duration) {
  if (duration < finding.stalled_for) return;
  finding.stalled_since = since;
  finding.stalled_for = duration;
}

// After a mismatch, data is cut into the wrong pieces, and the hang that follows falls on anyone.
void fold_consequences(std::vector<Finding>& mismatches, std::vector<Finding>& stalls) {
  for (Finding& mismatch : mismatches) {
    std::erase_if(stalls, [&](const Finding& stall) {
      const bool same_communicator =
          stall.call && mismatch.call && stall.call->communicator == mismatch.call->communicator;
      const bool same_culprit = std::find_first_of(stall.culprits.begin(), stall.culprits.end(),
                                                   mismatch.culprits.begin(),
                                                   mismatch.culprits.end()) != stall.culprits.end();
      const bool blames_victims =
          stall.kind == FindingKind::kUnexplained || stall.kind == FindingKind::kLinkStalled;
      if (!same_communicator && !same_culprit && stall.kind != FindingKind::kUnexplained) {
        return false;
      }
      mismatch.waiting.insert(mismatch.waiting.end(), stall.waiting.begin(), stall.waiting.end());
      note_stall(mismatch, stall.stalled_since, stall.stalled_for);
      return blames_victims || (stall.kind == mismatch.kind && same_culprit);
    });
    sort_unique(mismatch.waiting);
  }
}

// Returns whether that has changed the scene.
bool discount_idle_time(const std::vector<PossibleServer>& servers, Scene& scene,
                        Diagnosis& diagnosis) {
  constexpr std::size_t kMostNotes = 3;
  bool has_changed = false;
  for (const PossibleServer& server : servers) {
    diagnosis.possible_servers.push_back(server.rank);
    if (!server.note.empty() && diagnosis.notes.size() < kMostNotes) {
      diagnosis.notes.push_back(server.note);
    }
    if (server.is_idle) scene.mark_idle(server.rank);
    for (const RankIndex rank : server.ranks) scene.discount_until(rank, server.idle_until);
    has_changed = has_changed || !server.ranks.empty();
  }
  return has_changed;
}

}  // namespace

Finding Evidence::blame(FindingKind kind, const Roots& roots) const {
  Finding finding;
  finding.kind = kind;
  for (const Root* root : roots) {
    finding.culprits.insert(finding.culprits.end(), root->ranks.begin(), root->ranks.end());
    note_stall(finding, root->since, root->quiet);
    const Wait* awaited =
        root->awaited_collective != nullptr ? root->awaited_collective : root->awaited_p2p;
    if (!finding.call && awaited != nullptr) finding.call = awaited->reference();
  }
  sort_unique(finding.culprits);
  finding.waiting = graph.waiting_for(roots);
  return finding;
}

Finding Evidence::blame_departed(FindingKind kind, std::vector<RankIndex> ranks) const {
  sort_unique(ranks);
  Roots roots;
  for (const Root& root : graph.roots()) {
    if (root.departed && std::binary_search(ranks.begin(), ranks.end(), root.ranks[0])) {
      roots.push_back(&root);
    }
  }
  Finding finding = blame(kind, roots);
  finding.culprits = std::move(ranks);
  return finding;
}

const Wait* Evidence::front_wait(RankIndex rank) const {
  const std::vector<Wait>& waits = scene.of(rank).waits;
  for (const Wait& wait : waits) {
    if (wait.stage != Wait::Stage::kDraining) return &wait;
  }
  return waits.empty() ? nullptr : waits.data();
}

Diagnosis diagnose(const Job& job) {
  std::future<std::vector<Finding>> mismatches =
      start_beside(job.ranks.size(), [&] { return find_mismatches(job); });
  Scene scene(job);
  Endings endings(scene);
  if (const Nanoseconds teardown = endings.start_of_teardown(scene); teardown != kNever) {
    scene = Scene(job, teardown);
  }
  endings.judge(scene);
  std::optional<WaitGraph> graph(std::in_place, scene, endings);
  Diagnosis diagnosis;
  // A rank that ends while a server is idle has not outlived the start of a stall.
  if (discount_idle_time(find_possible_servers(scene, endings, *graph), scene, diagnosis)) {
    endings.judge(scene);
    graph.emplace(scene, endings);
  }
  const Evidence evidence{job, scene, endings, *graph};

  diagnosis.findings = mismatches.get();
  std::vector<Finding> stalls = explain_stall(evidence);
  fold_consequences(diagnosis.findings, stalls);
  std::stable_sort(stalls.begin(), stalls.end(), [](const Finding& left, const Finding& right) {
    return left.kind < right.kind;
  });
  std::move(stalls.begin(), stalls.end(), std::back_inserter(diagnosis.findings));
  if (diagnosis.findings.empty()) {
    if (std::optional<Finding> error = find_errors(job)) {
      diagnosis.findings.push_back(std::move(*error));
    }
  }
  for (const Root& root : graph->roots()) {
    diagnosis.longest_wait = std::max(diagnosis.longest_wait, root.quiet);
  }
  diagnosis.waits = group_waits(evidence, diagnosis.findings);
  add_remarks(evidence, diagnosis);
  return diagnosis;
}

}  // namespace ringside
