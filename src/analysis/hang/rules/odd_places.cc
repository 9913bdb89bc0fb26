// Compares calls by where they were made, when only stacks show them.
#include <fmt/format.h>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {

std::optional<Finding> find_odd_places(const HangContext& context) {
  const Job& job = context.job;
  std::map<std::pair<Function, std::string>, Side> by_place;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const Wait* wait = context.front_wait(rank);
    // A rank that waits for its GPU may be anywhere, since the host runs ahead.
    if (wait == nullptr || !wait->call->member->is_placeholder || wait->is_point_to_point() ||
        wait->call->function == Function::kUnknown) {
      return std::nullopt;
    }
    const CallReference call = wait->reference();
    Side& side = by_place[{call.arguments.function, call.site.describe()}];
    side.ranks.push_back(rank);
    side.call = call;
  }
  if (by_place.size() != 2 || !job.missing_ranks.empty()) return std::nullopt;
  Side most = by_place.begin()->second;
  Side few = by_place.rbegin()->second;
  if (most.ranks.size() == few.ranks.size()) return std::nullopt;
  if (most.ranks.size() < few.ranks.size()) std::swap(most, few);

  Roots roots;
  for (const Root& root : context.graph.roots()) roots.push_back(&root);
  Finding finding = context.blame(roots);
  finding.culprits = few.ranks;
  finding.call = most.call;
  conclude(job, finding, rule("different-places"),
           fmt::format("{} {} in another collective than the rest", introduce(job, few.ranks),
                       inflect(few.ranks, "waits", "wait")));
  finding.sides = {std::move(most), std::move(few)};
  return finding;
}

// Whichever group their call is on, its other members can only be among those that wait for them.
std::optional<Finding> find_cycle_through_unknown_call(const HangContext& context,
                                                       const Roots& roots) {
  const Job& job = context.job;
  Finding finding = context.blame_apart(roots);
  const auto is_in_unknown_group = [&](RankIndex rank) {
    const Wait* wait = context.front_wait(rank);
    return wait != nullptr && wait->call->member->is_placeholder;
  };
  // A rank that only waits for its GPU may be held up by work of its own.
  const auto is_in_call = [&](RankIndex rank) {
    return is_in_unknown_group(rank) &&
           context.front_wait(rank)->call->function != Function::kUnknown;
  };
  if (!job.missing_ranks.empty() || finding.waiting.size() < finding.culprits.size() ||
      finding.waiting.size() + finding.culprits.size() != job.ranks.size() ||
      !std::ranges::all_of(finding.culprits, is_in_call) ||
      std::ranges::any_of(finding.waiting, is_in_unknown_group)) {
    return std::nullopt;
  }
  finding.call = context.front_wait(finding.waiting[0])->reference();
  finding.sides = {{finding.culprits, context.front_wait(finding.culprits[0])->reference()},
                   {finding.waiting, finding.call}};
  conclude(job, finding, rule("cycle-through-unknown-call"),
           fmt::format("{} {} stuck in a call, while all others wait for {} in another",
                       introduce(job, finding.culprits), inflect(finding.culprits, "is", "are"),
                       inflect(finding.culprits, "it", "them")));
  return finding;
}

}  // namespace ringside
