#include "analysis/slow/steps.h"

#include <map>

#include "analysis/slow/statistics.h"

namespace ringside {
namespace {

constexpr std::size_t kArbitraryPeriods = 16;
// The most bytes of a barrier, or of a figure for the log.
constexpr std::uint64_t kLargestSignal = 256;

// The first and the last rank with a typical number of tasks.
std::pair<RankIndex, RankIndex> typical_ranks(const Schedule& schedule) {
  std::vector<std::size_t> counts;
  counts.reserve(schedule.job().ranks.size());
  for (RankIndex rank = 0; rank < std::ssize(schedule.job().ranks); ++rank) {
    counts.push_back(schedule.tasks_of(rank).size());
  }
  const std::size_t typical = quantile(counts, 0.75);
  return {std::find(counts.begin(), counts.end(), typical) - counts.begin(),
          counts.rend() - std::find(counts.rbegin(), counts.rend(), typical) - 1};
}

// `places` are indexes among `count` tasks. Start-up calls can be evenly spaced too, but end early.
bool recurs_evenly(const std::vector<std::size_t>& places, std::size_t count) {
  if (places.size() <= kFewestPeriods || places.back() < count / 3 * 2) return false;
  std::vector<std::size_t> distances;
  for (std::size_t index = 1; index < places.size(); ++index) {
    distances.push_back(places[index] - places[index - 1]);
  }
  const std::size_t usual = median(distances);
  const auto even = std::ranges::count_if(distances, [&](std::size_t distance) {
    return distance >= usual && distance <= usual + usual / 4;
  });
  return even * 4 >= std::ssize(distances) * 3 && usual * distances.size() * 3 >= count;
}

// A step takes about as long as the one before, whereas the layers within a step do not.
bool is_steady(std::span<const Task> tasks, const std::vector<std::size_t>& places) {
  const auto end = [&](std::size_t index) { return tasks[places[index]].span.end; };
  std::size_t changes = 0;
  for (std::size_t index = 2; index < places.size(); ++index) {
    const Nanoseconds length = end(index) - end(index - 1);
    changes += std::abs(length - (end(index - 1) - end(index - 2))) > length / 5 ? 1 : 0;
  }
  return changes * 5 < places.size();
}

std::vector<Nanoseconds> gap_times(std::span<const Task> tasks,
                                   const std::vector<Nanoseconds>& edges) {
  std::vector<Nanoseconds> times(edges.size() - 1);
  for (const Task& task : tasks) {
    if (const auto period = period_of(edges, task.span.begin)) times[*period] += task.gap.total();
  }
  return times;
}

// Equal gradient buckets are calls of one kind, so only the gap before them shows where a step
// begins. Two ranks must agree, since a pattern on one rank alone is that rank's lateness.
void join_parts_of_steps(std::span<const Task> one, std::span<const Task> other,
                         std::vector<Nanoseconds>& edges) {
  std::vector<Nanoseconds> times = gap_times(one, edges);
  const std::vector<Nanoseconds> others = gap_times(other, edges);
  for (std::size_t index = 0; index < times.size(); ++index) {
    times[index] = std::min(times[index], others[index]);
  }
  const Nanoseconds usual = median(times);
  const Nanoseconds long_time = std::max(quantile(times, 0.98) / 3, 3 * usual + kMillisecond / 2);
  std::vector<std::size_t> firsts;
  for (std::size_t index = 0; index < times.size(); ++index) {
    if (times[index] > long_time) firsts.push_back(index);
  }
  if (!recurs_evenly(firsts, times.size())) return;
  for (std::size_t index = 0; index < firsts.size(); ++index) edges[index] = edges[firsts[index]];
  edges.resize(firsts.size());
}

}  // namespace

Steps find_steps(const Schedule& schedule) {
  Steps steps;
  if (schedule.tasks().empty()) return steps;
  const auto [rank, second_rank] = typical_ranks(schedule);
  std::span<const Task> tasks = schedule.tasks_of(rank);
  while (!tasks.empty() && tasks.front().span.begin < schedule.complete_since()) {
    tasks = tasks.subspan(1);
  }

  // By CallTotal::key() and peer.
  std::map<std::pair<std::uint64_t, int>, std::vector<std::size_t>> places;
  std::map<std::uint64_t, std::size_t> counts;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    if (!tasks[index].waits) continue;
    const Operation& call = *tasks[index].call;
    const std::uint64_t kind = CallTotal::for_call(call).key();
    places[{kind, is_point_to_point(call.function) ? call.peer : 0}].push_back(index);
    counts[kind] += 1;
  }
  std::vector<std::vector<std::size_t>> even;
  for (auto& [kind, own] : places) {
    if (recurs_evenly(own, tasks.size())) even.push_back(std::move(own));
  }
  std::stable_sort(even.begin(), even.end(),
                   [](const auto& left, const auto& right) { return left.size() < right.size(); });
  auto chosen = even.begin();
  while (chosen != even.end() && tasks[chosen->front()].call->bytes() <= kLargestSignal &&
         !steps.has_rarer_call && chosen + 1 != even.end()) {
    ++chosen;
    steps.has_rarer_call = chosen->size() > 2 * even[0].size() && is_steady(tasks, *chosen);
  }
  std::vector<std::size_t> marks;
  if (!even.empty()) marks = steps.has_rarer_call ? *chosen : even[0];
  steps.are_steps = !marks.empty();
  if (marks.empty() && tasks.size() > kFewestPeriods) {
    const std::size_t length = std::max<std::size_t>(tasks.size() / kArbitraryPeriods, 1);
    for (std::size_t end = length; end <= tasks.size(); end += length) marks.push_back(end - 1);
  }
  for (const std::size_t mark : marks) {
    if (steps.edges.empty() || tasks[mark].span.end > steps.edges.back()) {
      steps.edges.push_back(tasks[mark].span.end);
    }
  }
  if (steps.edges.size() < 2) steps.edges.clear();
  const std::size_t parts = steps.edges.size();
  if (steps.are_steps && parts > 0) {
    join_parts_of_steps(tasks, schedule.tasks_of(second_rank), steps.edges);
  }

  const Rank& typical = schedule.job().ranks[rank];
  const Table<CallTotal> totals = typical.totals_until(kNever);
  for (const Operation& call : typical.operations) {
    const CallTotal* total = totals.find(CallTotal::for_call(call).key());
    if (total == nullptr || total->calls <= kFewestPeriods || call.ended == 0) continue;
    steps.in_job = steps.in_job == 0 ? total->calls : std::min(steps.in_job, total->calls);
    steps.may_outlast_schedule =
        steps.may_outlast_schedule || counts[total->key()] <= kFewestPeriods;
  }
  if (parts > 0) steps.in_job = steps.in_job * steps.edges.size() / parts;
  return steps;
}

std::optional<std::size_t> period_of(const std::vector<Nanoseconds>& edges, Nanoseconds time) {
  const auto end = std::upper_bound(edges.begin(), edges.end(), time);
  if (end == edges.begin() || end == edges.end()) return std::nullopt;
  return end - edges.begin() - 1;
}

}  // namespace ringside
