#include "model/communicators.h"

#include <algorithm>

#include "support/parallel.h"

namespace ringside {
namespace {

constexpr int kLargestCommunicator = 1 << 20;

// Before ABI v4 nothing marks a graph's replays, and without kernel events only ranks with network
// traffic hear of them. Then all of those are ahead of all the others.
bool has_unmarked_replays(const std::vector<Member>& members) {
  std::uint64_t least_with_network = UINT64_MAX;
  std::optional<std::uint64_t> most_without;
  for (const Member& member : members) {
    const ProcessLog& log = member.process->log;
    if (log.identity.abi == 0 || log.identity.abi > 3 ||
        log.status.kernel_events == KernelEvents::kOn) {
      return false;
    }
    const LaneRecord* lane = log.lanes.find(member.lane(LaneKind::kCollectives).packed());
    const std::uint64_t calls = lane != nullptr ? lane->calls : 0;
    const auto uses_network = [&](const CallRecord& call) {
      return call.communicator == member.record->index && call.proxies_queued > 0;
    };
    if (std::any_of(log.calls.begin(), log.calls.end(), uses_network)) {
      least_with_network = std::min(least_with_network, calls);
    } else {
      most_without = std::max(most_without.value_or(0), calls);
    }
  }
  return least_with_network != UINT64_MAX && most_without && *most_without < least_with_network;
}

void complete(Communicator& communicator) {
  std::vector<Member>& members = communicator.members;
  std::sort(members.begin(), members.end(),
            [](const Member& left, const Member& right) { return left.number < right.number; });
  communicator.size = members.back().number + 1;
  bool uncertain = false;
  bool incomplete = has_unmarked_replays(members);
  std::size_t replaying = 0;
  for (const Member& member : members) {
    const CommunicatorRecord& record = *member.record;
    communicator.size = std::max(communicator.size, record.size);
    if (communicator.name.empty()) communicator.name = text_of(record.name);
    uncertain = uncertain || record.replays_uncertain != 0;
    incomplete = incomplete || record.lanes_incomplete != 0;
    replaying += record.replayed != 0 ? 1 : 0;
  }
  // Without kernel events, only a rank with network traffic hears of a graph's replays.
  communicator.positions_agree = !incomplete && !(uncertain && replaying > 0);
  communicator.counts_agree =
      communicator.positions_agree || (!incomplete && replaying == members.size());
}

}  // namespace

std::vector<Communicator> match_communicators(
    const std::vector<std::unique_ptr<Process>>& processes) {
  // With what they are sorted by, which is otherwise all over the memory.
  struct Membership {
    std::pair<std::uint64_t, Nanoseconds> id_and_time;
    Member member;
  };
  std::vector<Membership> memberships;
  for (const auto& process : processes) {
    for (const CommunicatorRecord& record : process->log.communicators) {
      if (record.rank >= 0 && record.rank < kLargestCommunicator &&
          record.size <= kLargestCommunicator) {
        memberships.push_back(
            {{record.id, record.created},
             {.number = record.rank, .process = process.get(), .record = &record}});
      }
    }
  }
  std::sort(memberships.begin(), memberships.end(),
            [](const Membership& left, const Membership& right) {
              return left.id_and_time < right.id_and_time;
            });

  // An id recurs when a job fixes it (NCCL_COMM_ID). A number that is taken then starts the next
  // one.
  std::vector<Communicator> communicators;
  // By number: how many communicators there were when it was last taken.
  std::vector<std::size_t> taken;
  for (const auto& [id_and_time, member] : memberships) {
    if (member.number >= std::ssize(taken)) taken.resize(member.number + 1);
    if (communicators.empty() || communicators.back().id != id_and_time.first ||
        taken[member.number] == communicators.size()) {
      communicators.emplace_back().id = id_and_time.first;
    }
    taken[member.number] = communicators.size();
    communicators.back().members.push_back(member);
  }
  // Processes forget long closed communicators at different times.
  if (std::ranges::any_of(processes, [](const auto& process) {
        return process->log.status.communicators_reused > 0;
      })) {
    std::erase_if(communicators, [](const Communicator& each) {
      const CommunicatorRecord& first = *each.members.front().record;
      return first.closed != 0 && first.witness != Witness::kForming &&
             std::ssize(each.members) < first.size;
    });
  }
  std::stable_sort(communicators.begin(), communicators.end(),
                   [](const Communicator& left, const Communicator& right) {
                     return left.members.front().record->created <
                            right.members.front().record->created;
                   });
  for_each_in_parallel(communicators.size(),
                       [&](std::size_t index) { complete(communicators[index]); });
  return communicators;
}

}  // namespace ringside
