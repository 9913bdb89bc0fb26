#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/parallel.h"
#include "base/sorting.h"
#include "model/build/stages.h"

namespace ringside {

namespace {

using Members = std::vector<const Member*>;

// The thread that makes a membership's calls, or else the one that created it.
class Threads {
 public:
  explicit Threads(const ProcessBuilder& builder) {
    for (const Operation& call : builder.operations) {
      if (!call.replay) by_index_.try_emplace(call.membership, call.thread);
    }
  }

  std::int32_t of(const Member& member) const {
    const auto found = by_index_.find(member.index);
    return found != by_index_.end() ? found->second : member.thread;
  }

 private:
  std::unordered_map<std::uint16_t, std::int32_t> by_index_;
};

// Of the ranks of one process that are not yet in the communicator, the one this member is: by its
// GPU, else by its thread, else by order.
Rank& rank_for(const Member& member, const Threads& threads, std::vector<Rank>& ranks) {
  Rank* best = &ranks.front();
  int best_score = -1;
  for (Rank& rank : ranks) {
    // Members are given out communicator by communicator.
    if (rank.memberships.back()->communicator == member.communicator) continue;
    const int score = (!member.bus_id.empty() && member.bus_id == rank.bus_id ? 2 : 0) +
                      (threads.of(*rank.memberships.front()) == threads.of(member) ? 1 : 0);
    if (score > best_score) {
      best = &rank;
      best_score = score;
    }
  }
  return *best;
}

// A process has as many ranks as it has members in any one communicator. `members` are in the order
// of their communicators.
std::vector<Rank> ranks_of_process(const ProcessBuilder& builder, const Members& members) {
  CommunicatorIndex fullest = 0;
  std::size_t most = 0;
  for (std::size_t first = 0, index = 0; index < members.size(); ++index) {
    if (members[index]->communicator != members[first]->communicator) first = index;
    if (index - first < most) continue;
    most = index - first + 1;
    fullest = members[index]->communicator;
  }
  std::vector<Rank> ranks;
  for (const Member* member : members) {
    if (member->communicator != fullest) continue;
    ranks.push_back({0, member->process, member->bus_id, {member}, {}, {}, {}});
  }
  const auto threads = ranks.size() > 1 ? std::optional(Threads(builder)) : std::nullopt;
  for (const Member* member : members) {
    if (member->communicator == fullest) continue;
    Rank& rank = threads ? rank_for(*member, *threads, ranks) : ranks[0];
    rank.memberships.push_back(member);
    // Not every library knows of a GPU.
    if (rank.bus_id.empty()) rank.bus_id = member->bus_id;
  }
  return ranks;
}

// False unless the launcher gave every rank a number of its own.
bool number_by_launcher(std::vector<Rank>& ranks) {
  std::vector<bool> taken;
  for (Rank& rank : ranks) {
    const std::optional<int> number = rank.process->launcher_rank();
    if (!number) return false;
    if (*number >= std::ssize(taken)) taken.resize(*number + 1);
    if (taken[*number]) return false;
    taken[*number] = true;
    rank.number = *number;
  }
  return true;
}

// Ranks outside the communicator follow its last.
void number_by_communicator(std::vector<Rank>& ranks, CommunicatorIndex largest, int size) {
  int next = size;
  for (Rank& rank : ranks) {
    const auto member = std::ranges::find(rank.memberships, largest, &Member::communicator);
    rank.number = member != rank.memberships.end() ? (*member)->number : next++;
  }
}

void find_missing_ranks(Job& job, int largest_size) {
  job.world_size = std::max(largest_size, job.ranks.back().number + 1);
  if (std::ranges::none_of(job.communicators, &Communicator::lacks_members)) return;
  auto rank = job.ranks.begin();
  for (int number = 0; number < job.world_size; ++number) {
    if (rank != job.ranks.end() && rank->number == number) {
      ++rank;
    } else {
      job.missing_ranks.push_back(number);
    }
  }
}

const Member* find_parent(const Job& job, const Communicator& rendezvous) {
  for (const Member& member : rendezvous.members) {
    if (member.joining_call == nullptr) continue;
    for (const Member* other : job.ranks[member.rank].memberships) {
      if (other->index == member.joining_call->membership) return other;
    }
  }
  return nullptr;
}

// By the index of the process.
std::vector<Members> members_by_process(const Builders& processes, const Job& job) {
  std::unordered_map<const Process*, std::size_t> index_of(processes.size());
  for (const ProcessBuilder& builder : processes) {
    index_of.emplace(builder.process.get(), index_of.size());
  }
  std::vector<Members> members(processes.size());
  for (const Communicator& communicator : job.communicators) {
    for (const Member& member : communicator.members) {
      members[index_of.at(member.process)].push_back(&member);
    }
  }
  return members;
}

// Gives each item its member, and moves it to that one's rank. `by_index` has a process's members.
template <class Item, class Complete>
void give_to_ranks(std::vector<Item> items, const Members& by_index, std::vector<Item> Rank::*list,
                   Job& job, Complete complete) {
  for (Item& item : items) {
    if (item.membership < by_index.size()) item.member = by_index[item.membership];
    if (item.member != nullptr) complete(item);
  }
  std::erase_if(items, [](const Item& item) { return item.member == nullptr; });
  // Most processes have one rank, which takes the list as it is.
  while (!items.empty()) {
    const RankIndex rank = items.front().member->rank;
    const auto is_others = [&](const Item& item) { return item.member->rank != rank; };
    std::vector<Item> others;
    std::ranges::copy_if(items, std::back_inserter(others), is_others);
    if (!others.empty()) std::erase_if(items, is_others);
    job.ranks[rank].*list = std::exchange(items, std::move(others));
  }
}

void hand_over_process(ProcessBuilder& builder, const Members& members, Job& job) {
  builder.shift(builder.process->clock_correction);
  if (members.empty()) return;
  Members by_index(builder.memberships.back().index + 1);
  for (const Member* member : members) by_index[member->index] = member;
  give_to_ranks(std::move(builder.operations), by_index, &Rank::operations, job,
                [](Operation& each) { each.communicator = each.member->communicator; });
  const auto find_relay = [&](Connection& each) {
    each.relay = each.member;
    if (each.relay_process == 0) return;
    for (const Member& other : job.communicators[each.member->communicator].members) {
      if (other.process->id == each.relay_process) each.relay = &other;
    }
  };
  give_to_ranks(std::move(builder.transfers), by_index, &Rank::transfers, job, find_relay);
  sort_if_needed(builder.links, &Connection::key);
  give_to_ranks(std::move(builder.links), by_index, &Rank::links, job, find_relay);
}

}  // namespace

void identify_ranks(const Builders& processes, Job& job) {
  if (job.communicators.empty()) return;
  const std::vector<Members> members = members_by_process(processes, job);
  std::vector<std::vector<Rank>> ranks(processes.size());
  for_each_in_parallel(processes.size(), [&](std::size_t index) {
    ranks[index] = ranks_of_process(processes[index], members[index]);
  });
  job.ranks = joined(std::move(ranks));

  const Communicator& largest =
      *std::ranges::max_element(job.communicators, {}, &Communicator::size);
  if (!number_by_launcher(job.ranks)) {
    number_by_communicator(job.ranks, largest.members.front().communicator, largest.size);
  }
  std::ranges::sort(job.ranks, {}, &Rank::number);
  for (RankIndex index = 0; index < std::ssize(job.ranks); ++index) {
    for (const Member* member : job.ranks[index].memberships) {
      std::vector<Member>& all = job.communicators[member->communicator].members;
      all[member - all.data()].rank = index;
    }
  }
  find_missing_ranks(job, largest.size);
  for (Communicator& communicator : job.communicators) {
    if (communicator.is_rendezvous()) communicator.parent = find_parent(job, communicator);
  }
}

void hand_over(Builders processes, Job& job) {
  const std::vector<Members> members = members_by_process(processes, job);
  for_each_in_parallel(processes.size(), [&](std::size_t index) {
    hand_over_process(processes[index], members[index], job);
  });
  for (ProcessBuilder& builder : processes) job.processes.push_back(std::move(builder.process));
}

}  // namespace ringside
