#include "model/ranks.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

namespace ringside {
namespace {

// The thread that makes a membership's calls, or else the one that created it.
std::int32_t thread_of(const Member& member) {
  for (const CallRecord& call : member.process->log.calls) {
    if (call.communicator == member.record->index && call.replay == 0) return call.thread;
  }
  return member.record->thread;
}

// Of the ranks of one process that are not yet in the communicator, the one this member is: by its
// GPU, else by its thread, else by order.
Rank& rank_for(const Seat& seat, std::vector<Rank>& ranks) {
  const std::string_view bus_id = text_of(seat.member->record->bus_id);
  Rank* best = &ranks.front();
  int best_score = -1;
  for (Rank& rank : ranks) {
    const auto is_here = [&](const Seat& other) { return other.communicator == seat.communicator; };
    if (std::any_of(rank.seats.begin(), rank.seats.end(), is_here)) continue;
    const int score = (!bus_id.empty() && bus_id == rank.bus_id ? 2 : 0) +
                      (thread_of(*rank.seats.front().member) == thread_of(*seat.member) ? 1 : 0);
    if (score > best_score) {
      best = &rank;
      best_score = score;
    }
  }
  return *best;
}

// A process has as many ranks as it has members in any one communicator.
std::vector<Rank> ranks_of_process(const Process& process, const std::vector<Seat>& seats) {
  std::map<CommunicatorIndex, int> members_in;
  CommunicatorIndex fullest = seats.front().communicator;
  for (const Seat& seat : seats) {
    if (++members_in[seat.communicator] > members_in[fullest]) fullest = seat.communicator;
  }
  std::vector<Rank> ranks;
  for (const Seat& seat : seats) {
    if (seat.communicator != fullest) continue;
    Rank& rank = ranks.emplace_back();
    rank.process = &process;
    rank.bus_id = text_of(seat.member->record->bus_id);
    rank.seats.push_back(seat);
  }
  for (const Seat& seat : seats) {
    if (seat.communicator == fullest) continue;
    Rank& rank = ranks.size() == 1 ? ranks[0] : rank_for(seat, ranks);
    rank.seats.push_back(seat);
    // MPI knows of no GPU.
    if (rank.bus_id.empty()) rank.bus_id = text_of(seat.member->record->bus_id);
  }
  return ranks;
}

// False unless the launcher gave every rank a number of its own.
bool number_by_launcher(std::vector<Rank>& ranks) {
  std::set<int> taken;
  for (Rank& rank : ranks) {
    const std::optional<int> number = rank.process->launcher_rank();
    if (!number || !taken.insert(*number).second) return false;
    rank.number = *number;
  }
  return true;
}

// Ranks outside the communicator follow its last.
void number_by_communicator(std::vector<Rank>& ranks, CommunicatorIndex largest, int size) {
  int next = size;
  for (Rank& rank : ranks) {
    const auto seat = std::find_if(rank.seats.begin(), rank.seats.end(), [&](const Seat& other) {
      return other.communicator == largest;
    });
    rank.number = seat != rank.seats.end() ? seat->member->number : next++;
  }
}

void find_missing_ranks(Job& job, int largest_size) {
  job.world_size = std::max(largest_size, job.ranks.back().number + 1);
  const auto lacks_members = [](const Communicator& communicator) {
    return static_cast<int>(communicator.members.size()) < communicator.size;
  };
  if (std::none_of(job.communicators.begin(), job.communicators.end(), lacks_members)) return;
  auto rank = job.ranks.begin();
  for (int number = 0; number < job.world_size; ++number) {
    if (rank != job.ranks.end() && rank->number == number) {
      ++rank;
    } else {
      job.missing_ranks.push_back(number);
    }
  }
}

Nanoseconds place_in_order(const CallRecord& call) {
  if (call.ordered_by_launch == 0) return call.issued;
  return call.launched != 0 ? call.launched : kNever;
}

void attach_calls_and_transfers(
    Job& job, const std::unordered_map<const Process*, std::vector<Seat>>& seats) {
  std::map<std::pair<std::string_view, std::uint32_t>, std::unordered_map<std::uint16_t, Seat>>
      seats_by_tag;
  for (const auto& [process, own] : seats) {
    auto& by_index = seats_by_tag[{process->log.identity.boot, tag_of(process->id)}];
    for (const Seat& seat : own) by_index[seat.member->record->index] = seat;
  }
  for (const auto& process : job.processes) {
    std::unordered_map<std::uint16_t, Seat> own;
    if (const auto found = seats.find(process.get()); found != seats.end()) {
      for (const Seat& seat : found->second) own[seat.member->record->index] = seat;
    }
    for (const CallRecord& call : process->log.calls) {
      const auto seat = own.find(call.communicator);
      if (seat != own.end()) {
        job.ranks[seat->second.member->rank].calls.push_back({&call, seat->second});
      }
    }
    for (const ProxyRecord& operation : process->log.proxy_operations) {
      const auto& candidates = operation.origin == tag_of(process->id)
                                   ? own
                                   : seats_by_tag[{process->log.identity.boot, operation.origin}];
      const auto seat = candidates.find(operation.communicator);
      if (seat == candidates.end()) continue;
      job.ranks[seat->second.member->rank].transfers.push_back(
          {&operation, seat->second, process.get()});
    }
  }
  for (Rank& rank : job.ranks) {
    std::stable_sort(rank.calls.begin(), rank.calls.end(), [](const Call& left, const Call& right) {
      return place_in_order(*left.record) < place_in_order(*right.record);
    });
  }
}

}  // namespace

void identify_ranks(Job& job) {
  if (job.communicators.empty()) return;
  std::unordered_map<const Process*, std::vector<Seat>> seats;
  CommunicatorIndex largest = 0;
  for (CommunicatorIndex index = 0; index < static_cast<int>(job.communicators.size()); ++index) {
    const Communicator& communicator = job.communicators[index];
    if (communicator.size > job.communicators[largest].size) largest = index;
    for (const Member& member : communicator.members) {
      seats[member.process].push_back({index, &member});
    }
  }
  for (const auto& process : job.processes) {
    const auto own = seats.find(process.get());
    if (own == seats.end()) continue;
    for (Rank& rank : ranks_of_process(*process, own->second)) job.ranks.push_back(std::move(rank));
  }

  const int largest_size = job.communicators[largest].size;
  if (!number_by_launcher(job.ranks)) number_by_communicator(job.ranks, largest, largest_size);
  std::sort(job.ranks.begin(), job.ranks.end(),
            [](const Rank& left, const Rank& right) { return left.number < right.number; });
  for (RankIndex index = 0; index < static_cast<int>(job.ranks.size()); ++index) {
    for (const Seat& seat : job.ranks[index].seats) {
      std::vector<Member>& members = job.communicators[seat.communicator].members;
      members[seat.member - members.data()].rank = index;
    }
  }
  find_missing_ranks(job, largest_size);
  attach_calls_and_transfers(job, seats);
}

}  // namespace ringside
