#include <algorithm>

#include "model/job.h"

namespace ringside {

bool Operation::is_message() const {
  return is_point_to_point(function) && !is_one_sided(function) && member->library->matches_by_tag;
}

SeriesKey Member::partner_series(SeriesKind kind, const Member& caller) const {
  switch (kind) {
    case SeriesKind::kSends: return series(SeriesKind::kReceives, caller.number);
    case SeriesKind::kReceives: return series(SeriesKind::kSends, caller.number);
    case SeriesKind::kSignals: return series(SeriesKind::kAwaitedSignals, caller.number);
    // A library may put off the wait for a window's post until the access is completed.
    case SeriesKind::kCompletions:
    case SeriesKind::kAwaitedSignals: return series(SeriesKind::kSignals, caller.number);
    case SeriesKind::kAwaitedCompletions: return series(SeriesKind::kCompletions, caller.number);
    default: return series(kind);
  }
}

std::vector<int> Communicator::missing_members() const {
  std::vector<int> numbers;
  for (int number = 0; number < size; ++number) {
    if (find(number) == nullptr) numbers.push_back(number);
  }
  return numbers;
}

const Member* Communicator::find(int number) const {
  if (number >= 0 && number < std::ssize(members) && members[number].number == number) {
    return &members[number];
  }
  const auto member = std::partition_point(
      members.begin(), members.end(), [&](const Member& other) { return other.number < number; });
  return member != members.end() && member->number == number ? &*member : nullptr;
}

bool Job::was_killed() const {
  return std::ranges::any_of(processes, [](const auto& process) { return process->killed != 0; });
}

bool Job::is_world(const Communicator& communicator) const {
  const auto has_own_number = [&](const Member& member) {
    return ranks[member.rank].number == member.number;
  };
  // A rendezvous may be the only communicator so far, and yet be of a few ranks.
  const Process& process = *communicator.members.front().process;
  const bool launched = communicator.is_rendezvous() &&
                        process.launcher_rank() == communicator.members.front().number;
  const int size =
      launched ? std::max(process.launcher_size().value_or(0), world_size) : world_size;
  return communicator.size == size && std::ranges::all_of(communicator.members, has_own_number);
}

std::vector<int> Job::numbers_of(const std::vector<RankIndex>& indexes) const {
  std::vector<int> numbers;
  numbers.reserve(indexes.size());
  for (const RankIndex index : indexes) numbers.push_back(ranks[index].number);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::uint64_t Member::calls_in(const SeriesKey& series) const {
  if (series.kind == SeriesKind::kCollectives) return collectives;
  const auto found = std::ranges::lower_bound(own_series, series.packed(), {}, &CallSeries::key);
  return found != own_series.end() && found->id == series ? found->calls : 0;
}

Table<CallTotal> Rank::totals_until(Nanoseconds limit) const {
  Table<CallTotal> totals = process->earlier_calls;
  TotalsAdder adder(totals);
  for (const Operation& each : operations) {
    if (each.wait_ended != 0 && each.wait_ended < limit) {
      adder.add(each, each.wait, each.wait_ended);
    }
  }
  return totals;
}

bool Communicator::is_used() const {
  return std::ranges::any_of(members,
                             [](const Member& member) { return !member.all_series().empty(); });
}

std::uint64_t Job::calls_made() const {
  std::uint64_t calls = 0;
  for (const Rank& rank : ranks) {
    for (const Member* member : rank.memberships) {
      for (const CallSeries& each : member->all_series()) {
        calls += member->is_rendezvous ? 0 : each.calls;
      }
    }
  }
  return calls;
}

ProcessLosses Job::losses() const {
  ProcessLosses all;
  for (const auto& process : processes) {
    for (const auto kind :
         {&ProcessLosses::communicators, &ProcessLosses::old_communicators,
          &ProcessLosses::unmatched_calls, &ProcessLosses::calls, &ProcessLosses::transfers}) {
      all.*kind += process->losses.*kind;
    }
  }
  return all;
}

}  // namespace ringside
