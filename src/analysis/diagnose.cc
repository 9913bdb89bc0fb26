#include "analysis/diagnose.h"

#include <algorithm>

#include "analysis/hang/idle_servers.h"
#include "analysis/hang/lock_cycles.h"
#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/parallel.h"

namespace ringside {
namespace {

struct SortedRoots {
  Roots lingering;
  Roots absent;
  Roots presumed;
  Roots unposted;
  Roots self_addressed;
  Roots gpu_blocked;
  Roots cycles;
  Roots stuck;
  // These roots are inside a call that everybody has made, as far as is known.
  Roots in_flight;
};

// A rank whose last call has no visible end may be waiting in it for a dead or unrecorded rank.
bool may_wait_unseen(const HangContext& context, RankIndex rank) {
  const std::vector<Operation>& calls = context.job.ranks[rank].operations;
  return context.state.of(rank).last_call_unseen &&
         (!context.endings.first_failures().empty() ||
          context.state.has_unknown_members(calls.back().communicator));
}

Roots& place_for(const HangContext& context, const Root& root, SortedRoots& sorted) {
  if (root.ranks.size() > 1) return sorted.cycles;
  const RankIndex rank = root.ranks[0];
  const Wait* wait = context.front_wait(rank);
  const bool awaited = root.awaited_collective != nullptr || root.awaited_p2p != nullptr;
  if (awaited && context.job.ranks[rank].process->frozen) return sorted.absent;
  if (awaited && wait == nullptr &&
      context.job.ranks[rank].process->uncaught_exception() != nullptr) {
    return sorted.lingering;
  }
  if (root.is_presumed && wait == nullptr) return sorted.presumed;
  if (wait != nullptr && wait->is_management()) return sorted.stuck;
  if (find_wait_for_self(context, rank) != nullptr) return sorted.self_addressed;
  if (may_wait_unseen(context, rank)) return sorted.in_flight;
  if (wait == nullptr) return root.awaited_collective != nullptr ? sorted.absent : sorted.unposted;
  if (awaited && wait->is_in_open_group()) return sorted.absent;
  const bool awaits_gpu =
      wait->state == State::kQueued || wait->call->evidence == Evidence::kStreamBehind;
  return awaits_gpu ? sorted.gpu_blocked : sorted.in_flight;
}

// Ranks that make different calls may each wait for ever to connect in a different way.
bool is_in_mismatch(const HangContext& context, const Root& root,
                    const std::vector<Finding>& mismatches) {
  const Wait* wait = context.front_wait(root.ranks[0]);
  return wait != nullptr && std::ranges::any_of(mismatches, [&](const Finding& mismatch) {
           return mismatch.call && mismatch.call->communicator == wait->call->communicator;
         });
}

std::vector<Finding> explain_stall(const HangContext& context,
                                   const std::vector<Finding>& mismatches) {
  SortedRoots roots;
  const std::vector<bool> unhindered = find_unhindered_creations(context.job);
  for (const Root& root : context.graph.roots()) {
    if (root.stalled && !root.departed &&
        (is_in_mismatch(context, root, mismatches) ||
         !may_still_return(context, root, unhindered))) {
      place_for(context, root, roots).push_back(&root);
    }
  }
  std::vector<Finding> findings;
  const auto add = [&](std::optional<Finding> finding) {
    if (finding) findings.push_back(as_init_if_unjoined(context, std::move(*finding)));
  };
  add(find_dead(context));
  add(as_error_if_raised(context.job, find_left(context)));
  add(as_error_if_raised(context.job, find_unposted_before_closing(context)));
  if (!roots.lingering.empty()) add(explain_lingering(context, roots.lingering));
  if (!roots.absent.empty()) add(explain_absent(context, roots.absent));
  if (!roots.presumed.empty()) add(explain_presumed(context, roots.presumed));
  if (!roots.unposted.empty()) add(explain_unposted(context, roots.unposted));
  if (!roots.self_addressed.empty()) add(explain_wait_for_self(context, roots.self_addressed));
  if (!roots.gpu_blocked.empty()) add(explain_gpu_blocked(context, roots.gpu_blocked));
  for (const Root* cycle : roots.cycles) {
    std::optional<Finding> cause = find_keys_that_nobody_sets(context, *cycle);
    if (!cause) cause = find_left_in_cycle(context, *cycle);
    if (!cause) cause = find_unposted_in_cycle(context, *cycle);
    add(cause ? std::move(cause) : explain_deadlock(context, *cycle));
  }
  // A creation on a parent may need ranks outside it, as that of an intercommunicator does.
  if (std::optional<Finding> unformed = find_unformed(context, roots.in_flight);
      unformed && ((findings.empty() && mismatches.empty()) ||
                   context.job.communicators[unformed->call->communicator].is_rendezvous())) {
    add(std::move(unformed));
  }
  if (!roots.in_flight.empty()) {
    // A rank that has failed also stalls its links.
    std::optional<Finding> errors = find_errors_in_flight(context, roots.in_flight);
    add(errors ? std::move(errors) : find_stalled_links(context, roots.in_flight));
  }
  // Any other cause also keeps ranks from closing their communicators.
  if (findings.empty()) add(find_exited_without_closing(context, roots.stuck));
  if (!roots.stuck.empty() && findings.empty()) add(explain_stuck(context, roots.stuck));
  if (!roots.in_flight.empty() && findings.empty()) add(find_odd_places(context));
  if (!roots.in_flight.empty() && findings.empty()) {
    add(find_cycle_through_unknown_call(context, roots.in_flight));
  }
  if (!roots.in_flight.empty() && findings.empty()) add(explain_nothing(context, roots.in_flight));
  if (findings.empty()) add(find_standstill(context));
  return findings;
}

// After a mismatch the ranks exchange the wrong data, so any hang that follows is its consequence.
void fold_consequences(std::vector<Finding>& mismatches, std::vector<Finding>& stalls) {
  for (Finding& mismatch : mismatches) {
    std::erase_if(stalls, [&](const Finding& stall) {
      const bool same_communicator =
          stall.call && mismatch.call && stall.call->communicator == mismatch.call->communicator;
      const bool same_culprit = std::find_first_of(stall.culprits.begin(), stall.culprits.end(),
                                                   mismatch.culprits.begin(),
                                                   mismatch.culprits.end()) != stall.culprits.end();
      const bool blames_victims = stall.kind == FindingKind::kUnexplained ||
                                  stall.kind == FindingKind::kLinkStalled ||
                                  stall.rule == rule("creation-does-not-end");
      if (!same_communicator && !same_culprit && stall.kind != FindingKind::kUnexplained) {
        return false;
      }
      mismatch.waiting.insert(mismatch.waiting.end(), stall.waiting.begin(), stall.waiting.end());
      mismatch.note_stall(stall.stalled_since, stall.stalled_for);
      return blames_victims || (stall.kind == mismatch.kind && same_culprit);
    });
    sort_unique(mismatch.waiting);
  }
}

// Returns whether the state has changed.
bool discount_idle_time(const std::vector<PossibleServer>& servers, JobState& state,
                        Diagnosis& diagnosis) {
  constexpr std::size_t kMostNotes = 3;
  bool has_changed = false;
  for (const PossibleServer& server : servers) {
    diagnosis.possible_servers.push_back(server.rank);
    if (!server.note.empty() && diagnosis.notes.size() < kMostNotes) {
      diagnosis.notes.push_back(server.note);
    }
    if (server.is_idle) state.mark_idle(server.rank);
    for (const RankIndex rank : server.ranks) state.discount_until(rank, server.idle_until);
    has_changed = has_changed || !server.ranks.empty();
  }
  return has_changed;
}

}  // namespace

Diagnosis diagnose(const Job& job) {
  std::future<std::vector<Finding>> mismatches =
      start_beside(job.ranks.size(), [&] { return find_mismatches(job); });
  JobState state(job);
  Endings endings(state);
  if (const Nanoseconds teardown = endings.start_of_teardown(state); teardown != kNever) {
    state = JobState(job, teardown);
  }
  endings.judge(state);
  std::optional<WaitGraph> graph(std::in_place, state, endings);
  Diagnosis diagnosis;
  // A rank that ends while a server is idle has not outlived the start of a stall.
  if (discount_idle_time(find_possible_servers(state, endings, *graph), state, diagnosis)) {
    endings.judge(state);
    graph.emplace(state, endings);
  }
  const HangContext context{job, state, endings, *graph};

  diagnosis.findings = mismatches.get();
  std::vector<Finding> stalls = explain_stall(context, diagnosis.findings);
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
    if (root.is_working) diagnosis.working.push_back(root.ranks[0]);
  }
  for (RankIndex rank = 0; rank < state.rank_count(); ++rank) {
    if (state.of(rank).may_listen) diagnosis.possible_listeners.push_back(rank);
  }
  for (Finding& finding : diagnosis.findings) name_lock_cycle(job, finding);
  for (Finding& finding : diagnosis.findings) add_basis(context, finding);
  auto waits =
      start_beside(job.ranks.size(), [&] { return group_waits(context, diagnosis.findings); });
  add_remarks(context, diagnosis);
  diagnosis.waits = waits.get();
  return diagnosis;
}

}  // namespace ringside
