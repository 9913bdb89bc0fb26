#include <algorithm>

#include "base/parallel.h"
#include "base/sorting.h"
#include "model/build/stages.h"

namespace ringside {
namespace {

constexpr int kLargestCommunicator = 1 << 20;

// If only the members with network traffic hear of a graph's replays, all of those are ahead of all
// the others.
bool has_missed_replays(const std::vector<Member>& members) {
  std::uint64_t least_with_network = UINT64_MAX;
  std::optional<std::uint64_t> most_without;
  for (const Member& member : members) {
    if (!member.sees_replays_only_on_network) return false;
    if (member.uses_network) {
      least_with_network = std::min(least_with_network, member.collectives);
    } else {
      most_without = std::max(most_without.value_or(0), member.collectives);
    }
  }
  return least_with_network != UINT64_MAX && most_without && *most_without < least_with_network;
}

void link_to_process(Member& member) {
  member.own_series = member.rows_of(member.process->series,
                                     [](const CallSeries& each) { return each.id.communicator; });
  if (!member.own_series.empty() && member.own_series[0].id.kind == SeriesKind::kCollectives) {
    member.collectives = member.own_series[0].calls;
  }
  for (const BlockingCall& call : member.process->blocking_calls) {
    if (member.closing_call == nullptr && call.membership == member.index && call.closes() &&
        call.began >= member.created && !call.has_failed()) {
      member.closing_call = &call;
    }
    if (member.is_rendezvous && call.began == member.created && call.rendezvous == member.id) {
      member.joining_call = &call;
    }
  }
}

void complete(Communicator& communicator, CommunicatorIndex index) {
  std::vector<Member>& members = communicator.members;
  sort_if_needed(members, &Member::number);
  communicator.size = members.back().number + 1;
  bool uncertain = false;
  bool incomplete = false;
  std::size_t replaying = 0;
  for (Member& member : members) {
    member.communicator = index;
    link_to_process(member);
    communicator.size = std::max(communicator.size, member.size);
    if (communicator.name.empty()) communicator.name = member.name;
    uncertain = uncertain || member.may_miss_replays;
    incomplete = incomplete || member.lacks_sequences;
    replaying += member.has_replays ? 1 : 0;
  }
  incomplete = incomplete || has_missed_replays(members);
  communicator.sequences_agree = !incomplete && !(uncertain && replaying > 0);
  communicator.counts_agree =
      communicator.sequences_agree || (!incomplete && replaying == members.size());
}

}  // namespace

std::vector<Communicator> match_communicators(const Builders& processes) {
  // The key is copied, since the memberships are all over the memory.
  struct Entry {
    std::pair<std::uint64_t, Nanoseconds> id_and_time;
    const Membership* membership;
    const Process* process;
  };
  std::vector<Entry> entries;
  for (const ProcessBuilder& builder : processes) {
    for (const Membership& each : builder.memberships) {
      if (each.number >= 0 && each.number < kLargestCommunicator &&
          each.size <= kLargestCommunicator) {
        entries.push_back({{each.id, each.created}, &each, builder.process.get()});
      }
    }
  }
  std::ranges::stable_sort(entries, {}, &Entry::id_and_time);

  // An id recurs when a job fixes it (NCCL_COMM_ID). A number that is taken then starts the next
  // one.
  std::vector<Communicator> communicators;
  // By number: how many communicators there were when it was last taken.
  std::vector<std::size_t> taken;
  for (const auto& [id_and_time, membership, process] : entries) {
    const Membership& member = *membership;
    if (member.number >= std::ssize(taken)) taken.resize(member.number + 1);
    if (communicators.empty() || communicators.back().id != id_and_time.first ||
        taken[member.number] == communicators.size()) {
      communicators.emplace_back().id = id_and_time.first;
      // A size can be wrong, and most jobs have few communicators that are larger.
      communicators.back().members.reserve(std::clamp(member.size, 1, 1024));
    }
    taken[member.number] = communicators.size();
    communicators.back().members.push_back({member, process});
  }
  // Processes forget long closed communicators at different times.
  if (std::ranges::any_of(processes, [](const ProcessBuilder& builder) {
        return builder.process->losses.old_communicators > 0;
      })) {
    std::erase_if(communicators, [](const Communicator& each) {
      const Member& first = each.members.front();
      return first.closed != 0 && !first.is_rendezvous && std::ssize(each.members) < first.size;
    });
  }
  std::ranges::stable_sort(communicators, {},
                           [](const Communicator& each) { return each.members.front().created; });
  for_each_in_parallel(communicators.size(), [&](std::size_t index) {
    complete(communicators[index], static_cast<CommunicatorIndex>(index));
  });
  return communicators;
}

}  // namespace ringside
