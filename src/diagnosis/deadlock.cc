#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {

Finding explain_deadlock(const Evidence& evidence, const Root& cycle) {
  const Job& job = evidence.job;
  Finding finding = evidence.blame(FindingKind::kDeadlock, {&cycle});

  // Ranks are on one side if they put the same thing first: a communicator's collective, or a send,
  // or a receive.
  std::map<std::pair<LaneKind, CommunicatorIndex>, Side> sides;
  for (const RankIndex rank : cycle.ranks) {
    const Wait& wait = *evidence.front_wait(rank);
    Side& side = sides[{wait.call->record->lane().kind,
                        wait.is_point_to_point() ? 0 : wait.call->seat.communicator}];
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

  if (creations.size() > 1 && finding.culprits.size() > 1) {
    finding.summary =
        fmt::format("{} create different communicators, and wait for each other in a cycle",
                    introduce(job, finding.culprits));
  } else if (finding.culprits.size() < cycle.ranks.size()) {
    finding.summary = fmt::format(
        "{} {} calls in another order than the rest, so they wait in a cycle",
        introduce(job, finding.culprits), inflect(finding.culprits, "makes its", "make their"));
  } else {
    finding.summary = fmt::format("{} wait for each other in a cycle", introduce(job, cycle.ranks));
  }
  finding.next = "make every rank issue these calls in the same order, or put them in one group";
  const Call& first = *evidence.front_wait(finding.culprits[0])->call;
  if (first.record->function == Function::kManagement) {
    finding.next = "make every rank issue these calls in the same order";
  } else if (job.communicators[first.seat.communicator].witness() == Witness::kForming) {
    finding.next =
        "make every rank create its communicators in the same order, or in one group, and check "
        "that all members are given the same id";
  } else if (first.record->on_host != 0) {
    finding.next =
        "make every rank issue these calls in the same order, or use MPI_Sendrecv or nonblocking "
        "calls";
  }

  // A side's sends or receives have different peers, so each is shown by itself.
  std::vector<Side> shown;
  for (Side& side : finding.sides) {
    if (!side.call || !side.call->peer) {
      shown.push_back(std::move(side));
      continue;
    }
    for (const RankIndex rank : side.ranks) {
      shown.push_back({{rank}, evidence.front_wait(rank)->reference()});
    }
  }
  finding.sides = std::move(shown);
  return finding;
}

}  // namespace ringside
