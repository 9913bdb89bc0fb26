#include <fmt/format.h>

#include <map>

#include "analysis/phrases.h"
#include "analysis/slow/candidates.h"
#include "analysis/slow/outliers.h"
#include "analysis/slow/statistics.h"
#include "base/parallel.h"
#include "base/text.h"

namespace ringside {
namespace {

constexpr std::size_t kMostLateFindings = 6;
constexpr std::size_t kMostPeers = 4;

// One rank's lateness in recent calls and over the whole job. At least one of the two is set.
struct Straggler {
  RankIndex rank = 0;
  const Outlier* recent = nullptr;
  const Outlier* whole = nullptr;
  // If the lateness is no fault, the reason.
  const char* excuse = nullptr;

  const Outlier& best() const { return recent != nullptr ? *recent : *whole; }
};

std::vector<Outlier> find_all_outliers(const std::vector<Comparison>& comparisons) {
  std::vector<std::vector<Outlier>> outliers(comparisons.size());
  for_each_in_parallel(comparisons.size(), [&](std::size_t index) {
    outliers[index] = find_outliers(comparisons[index]);
  });
  return joined(std::move(outliers));
}

// The worst straggler first.
std::vector<Straggler> find_stragglers(const std::vector<Outlier>& recent,
                                       const std::vector<Outlier>& whole) {
  std::map<RankIndex, Straggler> by_rank;
  for (const Outlier& outlier : recent) by_rank[outlier.row->rank].recent = &outlier;
  for (const Outlier& outlier : whole) {
    const Outlier*& known = by_rank[outlier.row->rank].whole;
    if (known == nullptr || outlier.total() > known->total()) known = &outlier;
  }
  std::vector<Straggler> stragglers;
  for (auto& [rank, straggler] : by_rank) {
    straggler.rank = rank;
    stragglers.push_back(straggler);
  }
  std::stable_sort(stragglers.begin(), stragglers.end(),
                   [](const Straggler& left, const Straggler& right) {
                     return left.best().share() > right.best().share();
                   });
  return stragglers;
}

// Takes each period's removable time from the gaps that were too long, in proportion.
void add_gap_savings(const Timing& timing, const Outlier& outlier, std::vector<Saving>& savings) {
  const std::span<const Task> tasks = timing.schedule.tasks_of(outlier.row->rank);
  const auto for_each_lag = [&](auto visit) {
    for (const Task& task : tasks) {
      const TaskIndex index = timing.schedule.index_of(task);
      const auto period = period_of(outlier.comparison->edges, task.span.begin);
      if (period && timing.lag[index].time > 0) visit(index, *period, timing.lag[index].time);
    }
  };
  std::vector<double> sums(outlier.removable.size());
  for_each_lag([&](TaskIndex, std::size_t period, Nanoseconds time) {
    sums[period] += static_cast<double>(time);
  });
  for_each_lag([&](TaskIndex index, std::size_t period, Nanoseconds time) {
    const double part = static_cast<double>(outlier.removable[period]) / sums[period];
    if (part > 0) savings.push_back({index, static_cast<Nanoseconds>(part * time), 0});
  });
}

// Milestones know nothing of overlap or slack. If the schedule has some of the lateness, it shows
// what part of it really holds the job up.
std::optional<double> part_that_counts(const Timing& timing, const Outlier& whole) {
  const std::span<const Task> tasks = timing.schedule.tasks_of(whole.row->rank);
  Nanoseconds apparent = 0;
  Nanoseconds once = 0;
  for (const Task& task : tasks) {
    apparent += timing.lag[timing.schedule.index_of(task)].apparent;
    once += timing.lag[timing.schedule.index_of(task)].time;
  }
  if (tasks.empty()) return std::nullopt;
  const auto length = static_cast<double>(tasks.back().span.end - tasks.front().span.begin);
  if (static_cast<double>(apparent) <= length * whole.share() / 3) return std::nullopt;
  return std::clamp(static_cast<double>(once) / static_cast<double>(apparent), 0.0, 1.0);
}

// The worst task of the kind of call before which the rank lost the most time.
const Task* find_costliest_task(const Timing& timing, const Outlier& outlier) {
  struct Loss {
    Nanoseconds time = 0;
    const Task* worst = nullptr;
  };
  const auto lag_of = [&](const Task* task) {
    return task != nullptr ? timing.lag[timing.schedule.index_of(*task)].time : 0;
  };
  std::map<std::pair<std::uint64_t, std::uint16_t>, Loss> losses;
  Loss most;
  for (const Task& task : timing.schedule.tasks_of(outlier.row->rank)) {
    const auto period = period_of(outlier.comparison->edges, task.span.begin);
    if (!period || !outlier.is_late[*period]) continue;
    Loss& loss = losses[{CallTotal::for_call(*task.call).key(), task.call->site}];
    loss.time += lag_of(&task);
    if (lag_of(&task) > lag_of(loss.worst)) loss.worst = &task;
  }
  for (const auto& [kind, loss] : losses) {
    if (loss.time > most.time) most = loss;
  }
  return most.time * 10 > outlier.total() ? most.worst : nullptr;
}

Slowness describe_lateness(const Timing& timing, const Straggler& straggler) {
  const Outlier& best = straggler.best();
  const Comparison& comparison = *best.comparison;
  Slowness slowness;
  const Outlier& oldest =
      straggler.whole != nullptr && best.first == 0 && straggler.whole->goes_on() ? *straggler.whole
                                                                                  : best;
  slowness.since = oldest.since();
  slowness.until = best.until();
  slowness.began_later = oldest.first > 0;
  slowness.latest = straggler.rank;
  slowness.is_over = !best.goes_on();
  slowness.periods = static_cast<int>(best.last - best.first);
  slowness.periods_are_steps = straggler.recent != nullptr && timing.steps.are_steps;

  std::vector<Nanoseconds> delays;
  std::vector<Nanoseconds> lengths;
  for (std::size_t period = best.first; period < best.last; ++period) {
    if (!best.is_late[period]) continue;
    delays.push_back(best.row->lag[period]);
    // Periods are cut by another rank's calls, so a gap may have begun in the one before.
    const Nanoseconds end = comparison.edges[period + 1];
    const Nanoseconds begin = std::min(comparison.edges[period], end - delays.back());
    lengths.push_back(end - begin);
    slowness.gaps.emplace_back(
        slowness.gaps.empty() ? begin : std::max(begin, slowness.gaps.back().second), end);
  }
  slowness.late_periods = static_cast<int>(delays.size());
  slowness.delay = delays.empty() ? 0 : median(delays);
  slowness.period = lengths.empty() ? 0 : median(lengths);

  std::vector<std::pair<Nanoseconds, RankIndex>> others;
  for (const Comparison::Row& row : comparison.rows) {
    Nanoseconds total = 0;
    for (const Nanoseconds lag : row.lag) total += lag;
    if (row.rank != straggler.rank && total < best.total() / 2) {
      others.emplace_back(std::abs(total), row.rank);
    }
  }
  std::sort(others.begin(), others.end());
  others.resize(std::min(others.size(), kMostPeers));
  for (const auto& [distance, rank] : others) slowness.peers.push_back(rank);
  sort_unique(slowness.peers);
  return slowness;
}

bool sends_to_all(const Task& task) {
  const Operation& call = *task.call;
  return (call.function == Function::kBroadcast || call.function == Function::kScatter) &&
         call.peer == task.call->member->number;
}

// The sum of the rank's gaps, and the part of it that precedes tasks of some sort.
template <class Predicate>
std::pair<Nanoseconds, Nanoseconds> gap_time_before(const Timing& timing, RankIndex rank,
                                                    Predicate is_of_sort) {
  Nanoseconds all = 0;
  Nanoseconds part = 0;
  for (const Task& task : timing.schedule.tasks_of(rank)) {
    all += task.gap.total();
    part += is_of_sort(task) ? task.gap.total() : 0;
  }
  return {all, part};
}

// Returns a reason if the rank's role explains why it takes longer than its peers.
const char* find_excuse(const Timing& timing, const Straggler& straggler) {
  if (!straggler.best().is_on_host) return nullptr;
  const auto [all, before_sending] = gap_time_before(timing, straggler.rank, [](const Task& task) {
    return sends_to_all(task) || task.function == Function::kSend;
  });
  const std::span<const Task> tasks = timing.schedule.tasks_of(straggler.rank);
  const Nanoseconds length = tasks.empty() ? 0 : tasks.back().span.end - tasks.front().span.begin;
  const double lateness = straggler.best().share() * static_cast<double>(length);
  if (timing.job.ranks[straggler.rank].process->snapshot.is_server != 0 &&
      static_cast<double>(before_sending) > lateness / 2) {
    return "it waits for requests";
  }
  const std::vector<Comparison::Row>& rows = straggler.best().comparison->rows;
  if (rows.size() != 2) return nullptr;
  const RankIndex other = rows[rows[0].rank == straggler.rank ? 1 : 0].rank;
  const auto hands_in_result = [&](const Task& task) {
    const Member* peer = timing.job.communicator_of(*task.call).find(task.call->peer);
    return is_among<Function::kGather, Function::kReduce, Function::kSend>(task.function) &&
           peer != nullptr && peer->rank == other;
  };
  constexpr int kWorkPerMastersWork = 10;
  const Nanoseconds working = gap_time_before(timing, straggler.rank, hands_in_result).second;
  const Nanoseconds masters = gap_time_before(timing, other, hands_in_result).first;
  return working > all / 2 && working / kWorkPerMastersWork > masters
             ? "it is its master's only worker"
             : nullptr;
}

void conclude_lateness(const Job& job, const Task* task, bool of_host, Finding& finding) {
  const Slowness& slowness = *finding.slowness;
  std::string what = of_host ? "making calls" : "starting kernels";
  if (task != nullptr) {
    finding.call = refer_to(*task->call);
    what = fmt::format(
        "{} {} on {}", of_host ? (task->arrives ? "calling" : "waiting for") : "starting",
        name_of(task->call->function), name_communicator(job.communicator_of(*task->call)));
  }
  const bool is_steady = slowness.late_periods * 3 >= slowness.periods * 2;
  const char* verb = slowness.is_over ? inflect(finding.culprits, "was", "were")
                                      : inflect(finding.culprits, "is", "are");
  const Rule* fired = of_host ? rule("late-calls") : rule("late-kernels");
  if (of_host && task != nullptr && sends_to_all(*task)) {
    fired = rule("late-root");
  } else if (of_host && task != nullptr && task->call->replay && task->call->device_started != 0) {
    fired = rule("late-in-graph");
  }
  conclude(job, finding, fired,
           fmt::format("{} {} {}late in {}", introduce(job, finding.culprits), verb,
                       is_steady ? "" : "now and then ", what));
  finding.basis = {
      fmt::format("in {} of {} periods of {}, rank {} spent {} more between its calls than {}",
                  slowness.late_periods, slowness.periods, describe_duration(slowness.period),
                  job.ranks[slowness.latest].number, describe_duration(slowness.delay),
                  slowness.peers.empty() ? "the others" : list_ranks(job, slowness.peers))};
}

Candidate propose_late(const Timing& timing, const std::vector<const Straggler*>& group) {
  const Straggler& latest = *group.front();
  Candidate candidate;
  Finding& finding = candidate.finding;
  for (const Straggler* straggler : group) {
    finding.culprits.push_back(straggler->rank);
    if (straggler->recent != nullptr) {
      add_gap_savings(timing, *straggler->recent, candidate.savings);
    }
  }
  sort_unique(finding.culprits);
  Slowness& slowness = finding.slowness.emplace(describe_lateness(timing, latest));
  // The replay cannot shorten a wait that is not seen.
  const bool has_unseen_waits =
      std::ranges::any_of(timing.schedule.tasks_of(latest.rank), [&](const Task& task) {
        return task.span.unseen_from != kNever &&
               timing.lag[timing.schedule.index_of(task)].time > slowness.delay / 2;
      });
  if (latest.recent != nullptr && !has_unseen_waits) {
    candidate.duration = latest.recent->duration();
  } else {
    const std::optional<double> part =
        latest.recent != nullptr ? std::nullopt : part_that_counts(timing, latest.best());
    slowness.gain = latest.best().share() * part.value_or(1);
    slowness.is_bound = true;
  }
  if (latest.excuse != nullptr) candidate.excuse = latest.excuse;
  conclude_lateness(timing.job, find_costliest_task(timing, latest.best()),
                    latest.best().is_on_host, finding);
  return candidate;
}

}  // namespace

// Fixing one of several ranks that are about as late gains nothing, so they are one finding.
std::vector<Candidate> find_late_ranks(const Timing& timing) {
  const std::vector<Outlier> recent = find_all_outliers(timing.recent);
  const std::vector<Outlier> whole = find_all_outliers(timing.whole);
  std::vector<Straggler> stragglers = find_stragglers(recent, whole);
  if (timing.steps.may_outlast_schedule) {
    std::erase_if(stragglers, [](const Straggler& each) { return each.whole == nullptr; });
  }
  std::vector<std::vector<const Straggler*>> groups;
  for (Straggler& straggler : stragglers) {
    straggler.excuse = find_excuse(timing, straggler);
    const Outlier& own = straggler.best();
    const auto group = std::ranges::find_if(groups, [&](const auto& members) {
      const Outlier& first = members.front()->best();
      return first.is_on_host == own.is_on_host && members.front()->excuse == straggler.excuse &&
             own.share() > first.share() * 0.6;
    });
    if (group != groups.end()) {
      group->push_back(&straggler);
    } else if (groups.size() < kMostLateFindings) {
      groups.push_back({&straggler});
    }
  }
  std::vector<Candidate> candidates;
  candidates.reserve(groups.size());
  for (const auto& group : groups) candidates.push_back(propose_late(timing, group));
  return candidates;
}

}  // namespace ringside
