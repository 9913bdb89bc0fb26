#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

// The collective with this sequence number, as some member made it.
CallReference collective_at(const Job& job, CommunicatorIndex communicator,
                            std::uint64_t sequence) {
  for (const Member& member : job.communicators[communicator].members) {
    for (const Operation& call : job.ranks[member.rank].operations) {
      if (call.communicator == communicator && !is_point_to_point(call.function) &&
          call.sequence == sequence) {
        return refer_to(call);
      }
    }
  }
  return {communicator, sequence, {}, std::nullopt};
}

}  // namespace

// Closing a communicator waits for the node's other ranks, which wait in a call of another.
std::optional<Finding> find_left_in_cycle(const HangContext& context, const Root& cycle) {
  std::vector<RankIndex> closing;
  const Wait* missed = nullptr;
  for (const RankIndex rank : cycle.ranks) {
    const Wait& wait = *context.front_wait(rank);
    if (!wait.is_management()) {
      missed = &wait;
    } else if (wait.call->member->joining_call->closes()) {
      closing.push_back(rank);
    }
  }
  if (closing.empty() || missed == nullptr) return std::nullopt;

  const Job& job = context.job;
  Finding finding = context.blame({&cycle});
  std::erase_if(finding.waiting,
                [&](RankIndex rank) { return std::ranges::binary_search(closing, rank); });
  finding.culprits = std::move(closing);
  finding.call = missed->reference();
  conclude(job, finding, rule("closing-while-awaited"),
           fmt::format("{} called {} while others went on to {}", introduce(job, finding.culprits),
                       locate_call(job, context.front_wait(finding.culprits[0])->reference()),
                       locate_call(job, missed->reference())));
  return finding;
}

std::optional<Finding> find_left(const HangContext& context) {
  const Job& job = context.job;
  std::vector<RankIndex> leavers;
  std::optional<CallReference> missed;
  for (CommunicatorIndex index = 0; index < std::ssize(job.communicators); ++index) {
    if (!job.communicators[index].counts_agree || context.state.is_retired(index)) continue;
    for (const Member& member : job.communicators[index].members) {
      if (!context.state.has_fallen_behind(member) || !context.endings.has_left(member)) {
        continue;
      }
      leavers.push_back(member.rank);
      const std::uint64_t made = context.state.calls_made(member, SeriesKind::kCollectives);
      if (!missed) missed = collective_at(job, index, made + 1);
    }
  }
  // A rank that aborted a communicator first, and lives on, has left as well.
  for (const RankIndex rank : context.endings.first_failures()) {
    if (job.ranks[rank].process->ended == 0) leavers.push_back(rank);
  }
  if (leavers.empty()) return std::nullopt;

  Finding finding = context.blame_departed(leavers);
  const std::string who = introduce(job, finding.culprits);
  if (missed) {
    finding.call = missed;
    // What was closed is the parent of a split, or of another blocking call.
    const Communicator& awaited = job.communicators[missed->communicator];
    const Communicator& closed =
        awaited.parent != nullptr ? job.communicators[awaited.parent->communicator] : awaited;
    // A rank cannot close a window or a file alone, so it has ended the library instead.
    const bool is_open =
        closed.kind() == CommunicatorKind::kWindow || closed.kind() == CommunicatorKind::kFile;
    conclude(job, finding, rule("closed-early"),
             fmt::format("{} {} {} while others went on to {}", who, is_open ? "left" : "closed",
                         name_communicator(closed), name_call(job, *missed)));
    if (const char* advice = awaited.library().if_left) finding.next = advice;
  } else {
    conclude(job, finding, rule("aborted-first"),
             who + " aborted a communicator that others still use");
  }
  return finding;
}

}  // namespace ringside
