#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/sorting.h"
#include "base/text.h"
#include "model/stacks.h"

namespace ringside {

Finding explain_stuck(const HangContext& context, const Roots& roots) {
  const auto call_of = [&](const Root* root) -> const BlockingCall& {
    return *context.front_wait(root->ranks[0])->call->member->joining_call;
  };
  // A rank that waits for its own graphs holds up the others that close the communicator.
  const auto with_graphs = std::ranges::find_if(
      roots, [&](const Root* root) { return call_of(root).waits_for_graphs(); });
  const BlockingCall& call = call_of(with_graphs != roots.end() ? *with_graphs : roots[0]);
  const bool for_graphs = call.waits_for_graphs();
  Roots alike;
  std::ranges::copy_if(roots, std::back_inserter(alike), [&](const Root* root) {
    return call_of(root).name == call.name && call_of(root).waits_for_graphs() == for_graphs;
  });

  Finding finding = context.blame_apart(alike);
  const CallReference where = context.front_wait(finding.culprits[0])->reference();
  finding.call = where;
  conclude(context.job, finding,
           for_graphs ? rule("closing-waits-for-graphs") : rule("blocking-call"),
           fmt::format("{} {} stuck in {}{}", introduce(context.job, finding.culprits),
                       inflect(finding.culprits, "is", "are"), locate_call(context.job, where),
                       for_graphs ? ", which waits for graphs that hold its calls" : ""));
  return finding;
}

std::optional<Finding> find_keys_that_nobody_sets(const HangContext& context, const Root& cycle) {
  if (!std::ranges::all_of(
          cycle.ranks, [&](RankIndex rank) { return context.front_wait(rank)->is_for_keys(); })) {
    return std::nullopt;
  }
  Finding finding = context.blame_apart({&cycle});
  const CallReference where = context.front_wait(finding.culprits[0])->reference();
  finding.call = where;
  if (const std::vector<int>& missing = context.job.missing_ranks; !missing.empty()) {
    finding.waiting = finding.suspects = std::exchange(finding.culprits, {});
    conclude(context.job, finding, rule("data-missing"),
             fmt::format("{} does not finish, and the data of {} is missing",
                         locate_call(context.job, where), describe_ranks(missing)));
    return finding;
  }
  conclude(context.job, finding, rule("all-wait-for-keys"),
           fmt::format("{} all wait for keys that nobody sets, as in {}",
                       introduce(context.job, finding.culprits), locate_call(context.job, where)));
  return finding;
}

namespace {

bool has_succeeded(const Process& process) {
  return process.ended != 0 && process.wait_status == 0;
}

// When a rank last ended well without having been told to; or 0.
Nanoseconds last_finish(const HangContext& context) {
  Nanoseconds last = 0;
  for (RankIndex rank = 0; rank < std::ssize(context.job.ranks); ++rank) {
    const Process& process = *context.job.ranks[rank].process;
    if (has_succeeded(process) &&
        context.endings.of(rank).value_or(RankEnding()).manner != RankEnding::Manner::kDismissed) {
      last = std::max(last, process.ended);
    }
  }
  return last;
}

}  // namespace

std::optional<Finding> find_standstill(const HangContext& context) {
  const Job& job = context.job;
  std::vector<RankIndex> still;
  Finding finding;
  finding.stalled_for = kNever;
  // A rank that ends lets go of what others may be blocked on, so older stacks prove nothing.
  const Nanoseconds valid_from = last_finish(context) + kShortestStall;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const Process& process = *job.ranks[rank].process;
    const RankState& state = context.state.of(rank);
    if (has_succeeded(process)) continue;
    const StackSnapshot& snapshot = process.snapshot;
    if (!state.known || state.is_in_call() || state.last_call_unseen ||
        snapshot.still_since <= state.last_movement || snapshot.taken < valid_from ||
        snapshot.taken - snapshot.still_since < std::max(process.stall_after, kShortestStall)) {
      return std::nullopt;
    }
    still.push_back(rank);
    finding.stalled_since = std::max(finding.stalled_since, snapshot.still_since);
    finding.stalled_for = std::min(finding.stalled_for, snapshot.taken - snapshot.still_since);
  }
  if (still.empty() || !job.missing_ranks.empty()) return std::nullopt;

  const std::vector<std::vector<RankIndex>> groups = group_by_stack(job, still, 0);
  for (const std::vector<RankIndex>& group : groups) {
    std::ranges::copy(
        group,
        std::back_inserter(group.size() == groups[0].size() ? finding.culprits : finding.suspects));
  }
  sort_unique(finding.culprits);
  sort_unique(finding.suspects);
  const std::string place =
      groups[0].size() == finding.culprits.size() ? describe_place(job.ranks[groups[0][0]]) : "";
  conclude(
      job, finding, rule("own-code"),
      fmt::format("{} {} still in {} own code{}", introduce(job, finding.culprits),
                  inflect(finding.culprits, "stands", "stand"),
                  inflect(finding.culprits, "its", "their"), place.empty() ? "" : ", at " + place));
  return finding;
}

}  // namespace ringside
