#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {

Finding explain_deadlock(const HangContext& context, const Root& cycle) {
  const Job& job = context.job;
  Finding finding = context.blame({&cycle});

  // Ranks are on one side if they put the same thing first: a communicator's collective, or a send,
  // or a receive.
  std::map<std::pair<SeriesKind, CommunicatorIndex>, Side> sides;
  for (const RankIndex rank : cycle.ranks) {
    const Wait& wait = *context.front_wait(rank);
    Side& side =
        sides[{wait.call->series().kind, wait.is_point_to_point() ? 0 : wait.call->communicator}];
    side.ranks.push_back(rank);
    if (!side.call) side.call = wait.reference();
  }
  for (auto& [first, side] : sides) finding.sides.push_back(std::move(side));
  std::stable_sort(
      finding.sides.begin(), finding.sides.end(),
      [](const Side& left, const Side& right) { return left.ranks.size() < right.ranks.size(); });
  // If it is not known whom creations wait for, the other ranks may be mere victims.
  std::vector<Side> creations;
  std::copy_if(finding.sides.begin(), finding.sides.end(), std::back_inserter(creations),
               [&](const Side& side) {
                 return side.call &&
                        job.communicators[side.call->communicator].awaits_unknown_ranks();
               });
  finding.culprits = minority_of(creations.empty() ? finding.sides : creations);
  finding.call = finding.sides.back().call;

  std::string summary =
      fmt::format("{} wait for each other in a cycle", introduce(job, cycle.ranks));
  if (creations.size() > 1 && finding.culprits.size() > 1) {
    summary = fmt::format("{} create different communicators, and wait for each other in a cycle",
                          introduce(job, finding.culprits));
  } else if (finding.culprits.size() < cycle.ranks.size()) {
    summary = fmt::format("{} {} calls in another order than the rest, so they wait in a cycle",
                          introduce(job, finding.culprits),
                          inflect(finding.culprits, "makes its", "make their"));
  }
  const Wait& first = *context.front_wait(finding.culprits[0]);
  const Member& member = *first.call->member;
  const Rule* fired = member.is_rendezvous ? rule("creation-cycle") : rule("call-cycle");
  conclude(job, finding, first.is_management() ? rule("blocking-call-cycle") : fired, summary);
  if (const char* advice = member.library->against_deadlock) finding.next = advice;

  // A side's sends or receives have different peers, so each is shown by itself.
  std::vector<Side> shown;
  for (Side& side : finding.sides) {
    if (!side.call || !is_point_to_point(side.call->arguments.function)) {
      shown.push_back(std::move(side));
      continue;
    }
    for (const RankIndex rank : side.ranks) {
      shown.push_back({{rank}, context.front_wait(rank)->reference()});
    }
  }
  finding.sides = std::move(shown);
  return finding;
}

}  // namespace ringside
