#include "model/job.h"

#include <algorithm>

#include "support/environment.h"
#include "support/text.h"

namespace ringside {

std::optional<std::string_view> Process::setting(std::string_view name) const {
  for (const std::string_view entry : split(log.identity.environment, '\0')) {
    if (entry.size() > name.size() && entry.starts_with(name) && entry[name.size()] == '=') {
      return entry.substr(name.size() + 1);
    }
  }
  return std::nullopt;
}

std::optional<int> Process::launcher_rank() const {
  for (const std::string_view name : kRankVariables) {
    const auto rank = parse_integer<int>(setting(name).value_or(""));
    if (rank && *rank >= 0 && *rank < kMostRanks) return rank;
  }
  return std::nullopt;
}

LaneKey Member::partner_lane(LaneKind kind, const Member& caller) const {
  if (kind == LaneKind::kCollectives) return lane(kind);
  return lane(kind == LaneKind::kSends ? LaneKind::kReceives : LaneKind::kSends, caller.number);
}

std::span<const LaneRecord> lanes_of(const Member& member) {
  const Table<LaneRecord>& lanes = member.process->log.lanes;
  const auto first_beyond = [&](int communicator) {
    return std::partition_point(lanes.begin(), lanes.end(), [&](const LaneRecord& record) {
      return record.lane.communicator <= communicator;
    });
  };
  return {first_beyond(member.record->index - 1), first_beyond(member.record->index)};
}

const Member* Communicator::find(int number) const {
  const auto member = std::partition_point(
      members.begin(), members.end(), [&](const Member& other) { return other.number < number; });
  return member != members.end() && member->number == number ? &*member : nullptr;
}

bool Job::was_killed() const {
  return std::any_of(processes.begin(), processes.end(),
                     [](const auto& process) { return process->killed != 0; });
}

std::vector<int> Job::numbers_of(const std::vector<RankIndex>& indexes) const {
  std::vector<int> numbers;
  numbers.reserve(indexes.size());
  for (const RankIndex index : indexes) numbers.push_back(ranks[index].number);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

}  // namespace ringside
