#include "model/job.h"

#include <algorithm>

#include "support/environment.h"
#include "support/text.h"

namespace ringside {

std::optional<std::string_view> find_setting(std::string_view environment, std::string_view name) {
  for (std::size_t start = environment.find(name); start != std::string_view::npos;
       start = environment.find(name, start + 1)) {
    const std::string_view rest = environment.substr(start + name.size());
    if ((start == 0 || environment[start - 1] == '\0') && rest.starts_with('=')) {
      return rest.substr(1, rest.find('\0') - 1);
    }
  }
  return std::nullopt;
}

std::optional<int> find_launcher_rank(std::string_view environment) {
  for (const std::string_view name : kRankVariables) {
    const auto rank = parse_integer<int>(find_setting(environment, name).value_or(""));
    if (rank && *rank >= 0 && *rank < kMostRanks) return rank;
  }
  return std::nullopt;
}

std::optional<std::string_view> Process::setting(std::string_view name) const {
  return find_setting(log.identity.environment, name);
}

std::optional<int> Process::launcher_rank() const {
  return find_launcher_rank(log.identity.environment);
}

std::optional<int> Process::launcher_size() const {
  for (const std::string_view name : kSizeVariables) {
    if (const auto size = parse_integer<int>(setting(name).value_or(""))) return size;
  }
  return std::nullopt;
}

const ApiRecord* last_error_of(const Process& process) {
  const Table<ApiRecord>& calls = process.log.api_calls;
  for (std::size_t index = calls.size(); index-- > 0;) {
    if (calls[index].has_failed() || calls[index].action == ApiAction::kEndJob) {
      return &calls[index];
    }
  }
  return nullptr;
}

LaneKey Member::partner_lane(LaneKind kind, const Member& caller) const {
  switch (kind) {
    case LaneKind::kSends: return lane(LaneKind::kReceives, caller.number);
    case LaneKind::kReceives: return lane(LaneKind::kSends, caller.number);
    case LaneKind::kSignals: return lane(LaneKind::kAwaitedSignals, caller.number);
    case LaneKind::kAwaitedSignals: return lane(LaneKind::kSignals, caller.number);
    default: return lane(kind);
  }
}

const ApiRecord* Member::blocking_call() const {
  const Table<ApiRecord>& calls = process->log.api_calls;
  const auto call = std::ranges::find_if(calls, [&](const ApiRecord& each) {
    return each.began == record->created && each.meeting_of(process->id) == record->id;
  });
  return call != calls.end() ? &*call : nullptr;
}

const ApiRecord* Member::closing_call() const {
  const Table<ApiRecord>& calls = process->log.api_calls;
  const auto call = std::ranges::find_if(calls, [&](const ApiRecord& each) {
    return each.communicator == record->index + 1 && each.closes() &&
           each.began >= record->created && !each.has_failed();
  });
  return call != calls.end() ? &*call : nullptr;
}

Nanoseconds Member::began_closing() const {
  const ApiRecord* closing = closing_call();
  return closing != nullptr ? closing->began : record->closed;
}

std::string Member::node() const {
  return std::string(process->setting("NCCL_HOSTID").value_or(process->log.identity.host));
}

std::span<const LaneRecord> lanes_of(const Member& member) {
  return rows_of(member, member.process->log.lanes,
                 [](const LaneRecord& record) { return record.lane.communicator; });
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

const Member& Communicator::relay_of(const Member& sender, const Process& runner) const {
  if (sender.process == &runner) return sender;
  const auto relay = std::ranges::find(members, &runner, &Member::process);
  return relay != members.end() ? *relay : sender;
}

bool Job::was_killed() const {
  return std::any_of(processes.begin(), processes.end(),
                     [](const auto& process) { return process->killed != 0; });
}

bool Job::is_world(const Communicator& communicator) const {
  const auto has_own_number = [&](const Member& member) {
    return ranks[member.rank].number == member.number;
  };
  // One that is forming may be the only communicator so far, and yet be of a few ranks.
  const Process& process = *communicator.members.front().process;
  const bool launched = communicator.witness() == Witness::kForming &&
                        process.launcher_rank() == communicator.members.front().number;
  const int size =
      launched ? std::max(process.launcher_size().value_or(0), world_size) : world_size;
  return communicator.size == size &&
         std::all_of(communicator.members.begin(), communicator.members.end(), has_own_number);
}

const Seat* Job::parent_of(const Communicator& made_up) const {
  for (const Member& member : made_up.members) {
    const ApiRecord* call = member.blocking_call();
    if (call == nullptr) continue;
    for (const Seat& seat : ranks[member.rank].seats) {
      if (seat.member->record->index + 1 == call->communicator) return &seat;
    }
  }
  return nullptr;
}

std::vector<int> Job::numbers_of(const std::vector<RankIndex>& indexes) const {
  std::vector<int> numbers;
  numbers.reserve(indexes.size());
  for (const RankIndex index : indexes) numbers.push_back(ranks[index].number);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

}  // namespace ringside
