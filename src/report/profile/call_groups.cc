#include "report/profile/call_groups.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"

namespace ringside {
namespace {

Family family_of(const Job& job, const Communicator& communicator) {
  Family family{communicator.name, communicator.size};
  std::erase_if(family.stem, [](char letter) { return letter >= '0' && letter <= '9'; });
  if (const std::vector<Member>& members = communicator.members; members.size() > 1) {
    family.stride = (job.ranks[members[1].rank].number - job.ranks[members[0].rank].number) /
                    std::max(members[1].number - members[0].number, 1);
  }
  return family;
}

std::string label_for_family(const Job& job, const Family& family,
                             const std::vector<const Communicator*>& all) {
  const std::string& name = all.front()->name;
  const std::string ranks = counted(family.size, "rank");
  if (!name.empty()) {
    return fmt::format("\"{}\"{} ({}{})", name, name == all.back()->name ? "" : " and its like",
                       all.size() > 1 ? fmt::format("{} x ", all.size()) : "", ranks);
  }
  if (all.size() == 1 && family.size == job.world_size) return "all " + ranks;
  return fmt::format("{} of {}{}", counted(all.size(), "communicator"), ranks,
                     family.stride > 1 ? fmt::format(", {} apart", family.stride) : "");
}

std::string describe_choice(const CallTimes& times) {
  if (times.algorithm == Algorithm::kUnknown || is_point_to_point(times.function)) return "";
  if (times.protocol == Protocol::kUnknown) return name_of(times.algorithm);
  return fmt::format("{}, {}", name_of(times.algorithm), name_of(times.protocol));
}

}  // namespace

Families::Families(const Job* job) {
  if (job == nullptr) return;
  std::map<Family, std::vector<const Communicator*>> members;
  for (const Communicator& communicator : job->communicators) {
    members[family_of(*job, communicator)].push_back(&communicator);
  }
  for (const auto& [family, communicators] : members) {
    std::vector<const Communicator*> used;
    std::ranges::copy_if(communicators, std::back_inserter(used), &Communicator::is_used);
    const std::string label = label_for_family(*job, family, used.empty() ? communicators : used);
    const auto entry = labels_.emplace(family, label).first;
    for (const Communicator* communicator : communicators) of_[communicator] = &entry->first;
  }
}

std::vector<CallGroup> group_calls(const Job& job, const TimeBreakdown& breakdown,
                                   const Families& families, const Predict& predict) {
  std::map<std::tuple<Family, Function, int>, std::vector<const CallTimes*>> by_key;
  for (const CallTimes& times : breakdown.calls) {
    if (times.calls == 0) continue;
    by_key[{families.of(job.communicators[times.communicator]), times.function,
            static_cast<int>(std::bit_width(times.bytes / times.calls))}]
        .push_back(&times);
  }
  const double rank_seconds = to_seconds(std::max<Nanoseconds>(breakdown.to - breakdown.from, 1)) *
                              static_cast<double>(job.ranks.size());
  std::vector<CallGroup> groups;
  for (const auto& [key, parts] : by_key) {
    CallTimes sum;
    std::set<RankIndex> ranks;
    for (const CallTimes* times : parts) {
      sum.calls += times->calls;
      sum.bytes += times->bytes;
      sum.waiting += times->waiting;
      sum.moving += times->moving;
      for (const Member& member : job.communicators[times->communicator].members) {
        ranks.insert(member.rank);
      }
    }
    const auto calls = static_cast<double>(sum.calls);
    const Communicator& communicator = job.communicators[parts[0]->communicator];
    groups.push_back({std::get<0>(key), &communicator, std::get<1>(key), std::get<2>(key),
                      describe_choice(*parts[0]), calls / static_cast<double>(ranks.size()),
                      static_cast<double>(sum.bytes) / calls, to_seconds(sum.waiting) / calls,
                      to_seconds(sum.moving) / calls,
                      predict(communicator, parts[0]->function,
                              sum.bytes / std::max<std::uint64_t>(sum.calls, 1)),
                      calls / rank_seconds});
  }
  std::ranges::stable_sort(groups, std::greater(), &CallGroup::share);
  return groups;
}

std::optional<TimeShares> shares_of(std::span<const RankTimes> ranks) {
  TimeShares sum;
  for (const RankTimes& times : ranks) {
    sum.own += to_seconds(times.own);
    sum.waiting += to_seconds(times.waiting);
    sum.moving += to_seconds(times.moving);
  }
  const double all = sum.own + sum.waiting + sum.moving;
  if (all <= 0) return std::nullopt;
  return TimeShares{sum.own / all, sum.waiting / all, sum.moving / all};
}

}  // namespace ringside
