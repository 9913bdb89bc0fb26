#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {
namespace {

// The collective at `position`, as some member made it.
CallReference collective_at(const Job& job, CommunicatorIndex communicator,
                            std::uint64_t position) {
  for (const Member& member : job.communicators[communicator].members) {
    for (const Call& call : job.ranks[member.rank].calls) {
      if (call.seat.communicator == communicator && !is_point_to_point(call.record->function) &&
          call.record->position == position) {
        return refer_to(call, position);
      }
    }
  }
  return {communicator, position, {}, std::nullopt};
}

}  // namespace

// Closing a communicator waits for the node's other ranks, which wait in a call of another.
std::optional<Finding> find_left_in_cycle(const Evidence& evidence, const Root& cycle) {
  std::vector<RankIndex> closing;
  const Wait* missed = nullptr;
  for (const RankIndex rank : cycle.ranks) {
    const Wait& wait = *evidence.front_wait(rank);
    if (!wait.is_management()) {
      missed = &wait;
    } else if (wait.call->seat.member->blocking_call()->closes()) {
      closing.push_back(rank);
    }
  }
  if (closing.empty() || missed == nullptr) return std::nullopt;

  const Job& job = evidence.job;
  Finding finding = evidence.blame(FindingKind::kLeft, {&cycle});
  std::erase_if(finding.waiting,
                [&](RankIndex rank) { return std::ranges::binary_search(closing, rank); });
  finding.culprits = std::move(closing);
  finding.call = missed->reference();
  finding.summary =
      fmt::format("{} called {} while others went on to {}", introduce(job, finding.culprits),
                  locate_call(job, evidence.front_wait(finding.culprits[0])->reference()),
                  locate_call(job, missed->reference()));
  finding.next = kLookForEarlierEnd;
  return finding;
}

std::optional<Finding> find_left(const Evidence& evidence) {
  const Job& job = evidence.job;
  std::vector<RankIndex> leavers;
  std::optional<CallReference> missed;
  for (CommunicatorIndex index = 0; index < static_cast<int>(job.communicators.size()); ++index) {
    if (!job.communicators[index].counts_agree || evidence.scene.is_retired(index)) continue;
    for (const Member& member : job.communicators[index].members) {
      if (!evidence.scene.has_fallen_behind(member, index) || !evidence.endings.has_left(member)) {
        continue;
      }
      leavers.push_back(member.rank);
      const std::uint64_t made = evidence.scene.calls_made(member, LaneKind::kCollectives);
      if (!missed) missed = collective_at(job, index, made + 1);
    }
  }
  // One that aborted a communicator first, and lives on, has left as well.
  for (const RankIndex rank : evidence.endings.first_to_go()) {
    if (job.ranks[rank].process->log.status.ended == 0) leavers.push_back(rank);
  }
  if (leavers.empty()) return std::nullopt;

  Finding finding = evidence.blame_departed(FindingKind::kLeft, leavers);
  const std::string who = introduce(job, finding.culprits);
  if (missed) {
    finding.call = missed;
    // That of a split, or of another blocking call, is its parent.
    const Communicator& awaited = job.communicators[missed->communicator];
    const Seat* parent = awaited.witness() == Witness::kForming ? job.parent_of(awaited) : nullptr;
    finding.summary = fmt::format(
        "{} closed {} while others went on to {}", who,
        name_communicator(parent != nullptr ? job.communicators[parent->communicator] : awaited),
        name_call(job, *missed));
    finding.next = kLookForEarlierEnd;
    if (awaited.witness() == Witness::kMpi) {
      finding.next += ", or for an exception or error that led to MPI_Finalize";
    }
  } else {
    finding.summary = fmt::format("{} aborted a communicator that others still use", who);
    finding.next = "read its output for the error that made it abort";
  }
  return finding;
}

}  // namespace ringside
