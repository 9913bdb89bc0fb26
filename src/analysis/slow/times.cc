#include "analysis/slow/times.h"

#include <tuple>
#include <unordered_map>

#include "analysis/slow/statistics.h"

namespace ringside {
namespace {

constexpr std::size_t kMostColumns = 256;

void add_up_calls(const Schedule& schedule, TimeBreakdown& breakdown) {
  // By communicator, function and power of two in size.
  std::unordered_map<std::uint64_t, CallTimes> by_kind;
  for (RankIndex rank = 0; rank < std::ssize(breakdown.ranks); ++rank) {
    RankTimes& times = breakdown.ranks[rank];
    Nanoseconds counted_until = breakdown.from;
    const auto count_until = [&](Nanoseconds time) {
      const Nanoseconds until = std::clamp(time, counted_until, breakdown.to);
      return until - std::exchange(counted_until, until);
    };
    for (const Task& task : schedule.tasks_of(rank)) {
      times.own += count_until(task.span.begin);
      times.waiting += count_until(task.awaited);
      times.moving += count_until(task.span.end);
      if (!task.waits || task.span.begin < breakdown.from || task.span.begin >= breakdown.to) {
        continue;
      }
      const Operation& call = *task.call;
      const CommunicatorIndex communicator = task.call->communicator;
      const auto size_class = static_cast<int>(std::bit_width(call.bytes()));
      CallTimes& sum = by_kind[std::uint64_t(communicator) << 16 |
                               static_cast<int>(call.function) << 8 | size_class];
      sum = {communicator,
             call.function,
             sum.calls + 1,
             sum.bytes + call.bytes(),
             sum.waiting + task.waiting(),
             sum.moving + task.moving(),
             call.algorithm,
             call.protocol};
    }
  }
  std::vector<std::pair<std::uint64_t, CallTimes>> sorted(by_kind.begin(), by_kind.end());
  std::ranges::sort(sorted, {}, [](const auto& each) {
    return std::pair(-each.second.waiting - each.second.moving, each.first);
  });
  for (const auto& [kind, sum] : sorted) breakdown.calls.push_back(sum);
}

// Shares out what the row has between `from` and `to` over the columns, by time.
void spread(const Comparison& comparison, const Comparison::Row& row, Nanoseconds from,
            Nanoseconds to, Lateness& lateness) {
  const std::vector<Nanoseconds>& edges = lateness.edges;
  std::vector<Nanoseconds>& columns = lateness.lag[row.rank];
  columns.resize(edges.size() - 1);
  std::size_t column = 0;
  for (std::size_t period = 0; period < comparison.periods(); ++period) {
    const Nanoseconds length = comparison.edges[period + 1] - comparison.edges[period];
    const Nanoseconds end = std::min({comparison.edges[period + 1], to, edges.back()});
    for (Nanoseconds time = std::max({comparison.edges[period], from, edges.front()});
         time < end;) {
      while (edges[column + 1] <= time) ++column;
      const Nanoseconds part = std::min(edges[column + 1], end) - time;
      columns[column] += static_cast<Nanoseconds>(static_cast<double>(row.lag[period]) * part /
                                                  static_cast<double>(length));
      time += part;
    }
  }
}

// Compares each rank with the peers that span the most hosts, since a whole node can be slow.
std::vector<std::pair<const Comparison*, const Comparison::Row*>> choose_whole_rows(
    const Timing& timing) {
  std::vector<std::pair<const Comparison*, const Comparison::Row*>> rows(timing.job.ranks.size());
  std::vector<std::pair<int, std::size_t>> merits(rows.size());
  for (const Comparison& comparison : timing.whole) {
    if (!comparison.is_from_start) continue;
    const std::pair merit(comparison.rows.back().rank - comparison.rows.front().rank,
                          comparison.periods());
    for (const Comparison::Row& row : comparison.rows) {
      if (rows[row.rank].first != nullptr && merit <= merits[row.rank]) continue;
      merits[row.rank] = merit;
      rows[row.rank] = {&comparison, &row};
    }
  }
  return rows;
}

Lateness map_lateness(const Timing& timing) {
  const auto whole = choose_whole_rows(timing);
  const auto first_whole =
      std::ranges::find_if(whole, [](const auto& row) { return row.first != nullptr; });
  Lateness lateness;
  lateness.lag.resize(timing.job.ranks.size());
  const std::vector<Nanoseconds>& steps = timing.steps.edges;
  const Nanoseconds recent_begins = timing.recent.empty() ? kNever : steps.front();
  const auto add_edge = [&](Nanoseconds time) {
    if (lateness.edges.empty() || time > lateness.edges.back()) lateness.edges.push_back(time);
  };
  if (first_whole != whole.end()) {
    for (const Nanoseconds edge : first_whole->first->edges) {
      if (edge < recent_begins) add_edge(edge);
    }
  }
  if (!timing.recent.empty()) {
    const std::size_t stride = steps.size() / kMostColumns + 1;
    for (std::size_t index = 0; index < steps.size(); index += stride) add_edge(steps[index]);
    add_edge(steps.back());
  }
  if (lateness.edges.size() < 2) return {{}, std::move(lateness.lag)};

  for (const auto& [comparison, row] : whole) {
    if (comparison != nullptr) spread(*comparison, *row, 0, recent_begins, lateness);
  }
  for (const Comparison& comparison : timing.recent) {
    for (const Comparison::Row& row : comparison.rows) spread(comparison, row, 0, kNever, lateness);
  }
  return lateness;
}

}  // namespace

TimeBreakdown break_down_time(const Timing& timing) {
  TimeBreakdown breakdown;
  breakdown.ranks.resize(timing.job.ranks.size());
  breakdown.lateness = map_lateness(timing);
  const std::vector<Nanoseconds>& edges = timing.steps.edges;
  if (edges.empty()) return breakdown;
  breakdown.from = edges.front();
  breakdown.to = edges.back();
  if (timing.steps.are_steps) {
    std::vector<Nanoseconds> lengths;
    for (std::size_t edge = 1; edge < edges.size(); ++edge) {
      lengths.push_back(edges[edge] - edges[edge - 1]);
    }
    breakdown.step = median(lengths);
  }
  add_up_calls(timing.schedule, breakdown);
  const auto& rows = breakdown.lateness.lag;
  // Ranks that poll are never seen to wait.
  const auto is_seen_in_calls = [](const RankTimes& times) {
    return times.waiting + times.moving > times.own / 1000;
  };
  breakdown.was_compared =
      breakdown.lateness.edges.size() > kFewestPeriods &&
      std::ranges::none_of(rows, [](const auto& row) { return row.empty(); }) &&
      std::ranges::any_of(breakdown.ranks, is_seen_in_calls);
  return breakdown;
}

}  // namespace ringside
