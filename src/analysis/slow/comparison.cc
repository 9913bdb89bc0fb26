#include "analysis/slow/comparison.h"

#include <map>
#include <unordered_map>

#include "analysis/slow/statistics.h"
#include "base/parallel.h"

namespace ringside {
namespace {

// One member's milestones, by sequence number.
struct MemberMilestones {
  RankIndex rank = 0;
  std::span<const Milestone> milestones;

  // Finds the counterpart of another member's milestone, which usually has the same index.
  const Milestone* find(const MemberMilestones& other, const Milestone& wanted) const {
    const std::uint64_t sequence = wanted.sequence;
    const std::size_t place = &wanted - other.milestones.data();
    if (place < milestones.size() && milestones[place].sequence == sequence) {
      return &milestones[place];
    }
    const auto found =
        std::partition_point(milestones.begin(), milestones.end(),
                             [&](const Milestone& each) { return each.sequence < sequence; });
    return found != milestones.end() && found->sequence == sequence ? &*found : nullptr;
  }
};

// The first member's milestones that all members have, at multiples of `stride` and at least
// `spacing` apart, oldest first.
std::vector<const Milestone*> common_milestones(const std::vector<MemberMilestones>& members,
                                                std::uint64_t stride, std::uint64_t spacing,
                                                std::uint64_t oldest) {
  std::vector<const Milestone*> common;
  const std::span<const Milestone> first = members.front().milestones;
  for (auto milestone = first.rbegin(); milestone != first.rend(); ++milestone) {
    const std::uint64_t sequence = milestone->sequence;
    if (sequence % stride == 0 && sequence >= oldest &&
        (common.empty() || common.back()->sequence - sequence >= spacing) &&
        std::ranges::all_of(members, [&](const MemberMilestones& member) {
          return member.find(members.front(), *milestone) != nullptr;
        })) {
      common.push_back(&*milestone);
    }
  }
  return {common.rbegin(), common.rend()};
}

Comparison compare_at(const std::vector<MemberMilestones>& members,
                      const std::vector<const Milestone*>& common, const std::vector<Role>& roles) {
  Comparison comparison;
  for (const Milestone* milestone : common) comparison.edges.push_back(milestone->time);
  const std::vector<Nanoseconds> zeros(comparison.periods());
  comparison.rows.reserve(members.size());
  for (const MemberMilestones& member : members) {
    comparison.rows.push_back({member.rank, zeros, zeros});
  }

  std::vector<Nanoseconds> totals;
  std::vector<Nanoseconds> hosts;
  std::vector<Nanoseconds> unsure;
  std::vector<Comparison::Row*> rows;
  for (std::size_t period = 0; period < comparison.periods(); ++period) {
    totals.clear();
    hosts.clear();
    unsure.clear();
    rows.clear();
    for (std::size_t index = 0; index < members.size(); ++index) {
      const Milestone& from = *members[index].find(members.front(), *common[period]);
      const Milestone& to = *members[index].find(members.front(), *common[period + 1]);
      if (from.holes != to.holes) continue;
      totals.push_back((to.own - from.own).total());
      hosts.push_back((to.own - from.own).host);
      unsure.push_back((to.own - from.own).unsure);
      rows.push_back(&comparison.rows[index]);
    }
    if (rows.size() < 2) continue;
    const OthersMedian usual(totals);
    const OthersMedian usual_host(hosts);
    const OthersMedian usual_unsure(unsure);
    const auto calls =
        static_cast<Nanoseconds>(common[period + 1]->sequence - common[period]->sequence);
    for (std::size_t index = 0; index < rows.size(); ++index) {
      const Nanoseconds host = usual_host.without(hosts[index]);
      const OwnTime lag = OwnTime{hosts[index], totals[index] - hosts[index], unsure[index]}.beyond(
          {host, usual.without(totals[index]) - host, usual_unsure.without(unsure[index])});
      if (std::abs(lag.total()) / calls < roles[rows[index]->rank].sharing_delay) continue;
      rows[index]->lag[period] = lag.total();
      rows[index]->host_over_gpu[period] = lag.host - lag.gpu;
    }
  }
  return comparison;
}

void compare_members(const std::vector<MemberMilestones>& members, const Steps& steps,
                     const std::vector<Role>& roles, std::vector<Comparison>& comparisons) {
  const std::uint64_t last = members.front().milestones.back().sequence;
  const std::uint64_t per_step = steps.in_job > 0 ? last / steps.in_job : 0;
  const std::uint64_t recent = kFineMilestones * fine_stride(last);
  const auto add = [&](std::uint64_t stride, std::uint64_t spacing, std::uint64_t oldest) {
    const auto common = common_milestones(members, stride, spacing, oldest);
    if (common.size() <= kFewestPeriods) return;
    comparisons.push_back(compare_at(members, common, roles));
    comparisons.back().is_from_start = common.front()->sequence <= 2 * std::max(stride, spacing);
    comparisons.back().may_be_parts = std::max(stride, spacing) < per_step;
  };
  add(coarse_stride(last), per_step, 0);
  // The rarest call may belong to a checkpoint, which would make `per_step` too large.
  if (per_step > 2 * coarse_stride(last)) add(coarse_stride(last), 0, 0);
  if (fine_stride(last) < coarse_stride(last)) add(fine_stride(last), per_step, last - recent);
}

// The process's stored milestones end where the listed operations begin, so these add the rest.
Table<Milestone> all_milestones(const Rank& rank) {
  std::vector<TimedCall> calls;
  calls.reserve(rank.operations.size());
  for (const Operation& call : rank.operations) {
    calls.push_back({call.span(), call.serial, call.series(), call.sequence});
  }
  Table<Milestone> milestones;
  milestones.reserve(rank.process->milestones.size() + calls.size());
  milestones = rank.process->milestones;
  OwnTimeTotal total = rank.process->earlier_own_time;
  add_milestones(std::move(calls), kNever, total, milestones);
  return milestones;
}

}  // namespace

std::vector<Comparison> compare_recent(const Schedule& schedule, const Steps& steps,
                                       const std::vector<Role>& roles,
                                       const std::vector<Lag>& lag) {
  if (steps.edges.empty()) return {};
  std::map<Role::Group, Comparison> by_stage;
  const std::vector<Nanoseconds> zeros(steps.edges.size() - 1);
  for (RankIndex rank = 0; rank < std::ssize(roles); ++rank) {
    Comparison::Row row{rank, zeros, zeros};
    bool has_peers = false;
    for (const Task& task : schedule.tasks_of(rank)) {
      const Lag& own = lag[schedule.index_of(task)];
      const auto period = own.has_peers ? period_of(steps.edges, task.span.begin) : std::nullopt;
      if (!period) continue;
      has_peers = true;
      row.lag[*period] += own.time;
      row.host_over_gpu[*period] += own.host_over_gpu;
    }
    if (has_peers) by_stage[roles[rank].group()].rows.push_back(std::move(row));
  }
  std::vector<Comparison> comparisons;
  for (auto& [stage, comparison] : by_stage) {
    comparison.edges = steps.edges;
    comparison.may_be_parts = steps.has_rarer_call || steps.may_outlast_schedule;
    comparison.is_from_start = schedule.complete_since() == 0;
    comparisons.push_back(std::move(comparison));
  }
  return comparisons;
}

std::vector<Comparison> compare_milestones(const Schedule& schedule, const Steps& steps,
                                           const std::vector<Role>& roles) {
  if (schedule.complete_since() == 0) return {};
  const Job& job = schedule.job();
  std::unordered_map<const Process*, int> ranks_in;
  for (const Rank& rank : job.ranks) ranks_in[rank.process] += 1;
  std::vector<Table<Milestone>> milestones(job.ranks.size());
  for_each_in_parallel(job.ranks.size(), [&](std::size_t rank) {
    // Milestones are kept per process, so they mix up the ranks of a process that has several.
    if (ranks_in.at(job.ranks[rank].process) > 1) return;
    // The copy drops the spare capacity that thinning the milestones has left.
    const Table<Milestone> all = all_milestones(job.ranks[rank]);
    milestones[rank] = all;
  });

  std::vector<std::vector<Comparison>> comparisons(job.communicators.size());
  for_each_in_parallel(comparisons.size(), [&](std::size_t index) {
    const Communicator& communicator = job.communicators[index];
    if (!communicator.sequences_agree) return;
    std::map<Role::Group, std::vector<MemberMilestones>> by_stage;
    for (const Member& member : communicator.members) {
      const auto own = member.rows_of(milestones[member.rank], &Milestone::communicator);
      if (own.size() > kFewestPeriods) {
        by_stage[roles[member.rank].group()].push_back({member.rank, own});
      }
    }
    for (const auto& [stage, members] : by_stage) {
      if (members.size() > 1) compare_members(members, steps, roles, comparisons[index]);
    }
  });
  return joined(std::move(comparisons));
}

}  // namespace ringside
