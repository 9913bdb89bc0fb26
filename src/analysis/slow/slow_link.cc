#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "analysis/phrases.h"
#include "analysis/slow/candidates.h"
#include "analysis/slow/link_times.h"
#include "base/text.h"

namespace ringside {
namespace {

constexpr std::size_t kMostLinkFindings = 4;

bool crosses(const Task& task, const SlowPath& path) {
  const Operation& call = *task.call;
  if (is_point_to_point(call.function) != path.is_point_to_point) return false;
  if (!path.is_point_to_point) return true;
  return call.function == Function::kSend
             ? task.call->member == path.sender && call.peer == path.receiver->number
             : task.call->member == path.receiver && call.peer == path.sender->number;
}

// Shortens the calls that were as slow as the path explains, and notes when the first was made.
void add_link_savings(const Timing& timing, const SlowPath& path,
                      std::map<TaskIndex, Nanoseconds>& savings, Slowness& slowness) {
  const std::vector<Nanoseconds>& edges = timing.steps.edges;
  std::vector<const Member*> members = {path.sender, path.receiver};
  if (!path.is_point_to_point) {
    members.clear();
    for (const Member& member : timing.job.communicators[path.communicator].members) {
      members.push_back(&member);
    }
  }
  for (const Member* member : members) {
    for (const Task& task : timing.schedule.tasks_of(member->rank)) {
      if (task.call->member != member || !task.waits || !crosses(task, path) ||
          !period_of(edges, task.span.begin)) {
        continue;
      }
      const double scale = static_cast<double>(task.call->bytes()) / path.call_bytes;
      const auto moving = static_cast<double>(task.moving());
      if (scale < 0.25 || moving < scale * (path.time + path.usual_time) / 2) continue;
      // Channels take turns on the link, so a call that it dominates shrinks as a whole.
      const double on_link = moving < 2 * scale * path.time ? moving : scale * path.time;
      Nanoseconds& saving = savings[timing.schedule.index_of(task)];
      saving =
          std::max(saving, static_cast<Nanoseconds>(on_link * (1 - path.usual_time / path.time)));
      slowness.since = std::min(slowness.since, task.span.begin);
    }
  }
}

void add_link(const SlowPath& path, std::vector<SlowLink>& links) {
  if (links.empty() || links.back().sender != path.sender->rank ||
      links.back().receiver != path.receiver->rank) {
    const double bytes_per_second = path.bytes * kSecond;
    links.push_back({path.sender->rank,
                     path.receiver->rank,
                     path.communicator,
                     {},
                     bytes_per_second / path.time,
                     bytes_per_second / path.usual_time});
  }
  if (path.channel) links.back().channels.push_back(*path.channel);
  sort_unique(links.back().channels);
}

void conclude_slow_link(const Job& job, const SlowPath& worst, const std::vector<RankIndex>& relays,
                        Finding& finding) {
  const double factor = worst.time / worst.usual_time;
  finding.basis = {fmt::format("{} take {} there, and {} elsewhere",
                               describe_bytes(std::llround(worst.bytes)),
                               describe_duration(std::llround(worst.time)),
                               describe_duration(std::llround(worst.usual_time)))};
  if (worst.sender == nullptr) {
    conclude(job, finding, rule("slow-communicator"),
             fmt::format("{} of {} moves data {:.1f} times slower than its like",
                         name_communicator(job.communicators[worst.communicator]),
                         introduce(job, finding.suspects), factor));
    return;
  }
  std::vector<RankIndex> receivers;
  for (const SlowLink& link : finding.slowness->links) receivers.push_back(link.receiver);
  sort_unique(receivers);
  conclude(job, finding, rule("slow-link"),
           fmt::format("data from {} to {} moves {:.1f} times slower than on like links",
                       introduce(job, finding.culprits), introduce(job, receivers), factor),
           name_adapter_owners(job, finding.culprits, relays), list_ranks(job, receivers));
}

// `paths` has the slowest first.
std::optional<Candidate> propose_link(const Timing& timing, std::vector<SlowPath> paths) {
  const std::vector<Nanoseconds>& edges = timing.steps.edges;
  const SlowPath worst = paths.front();
  Candidate candidate;
  Finding& finding = candidate.finding;
  Slowness& slowness = finding.slowness.emplace();
  slowness.since = kNever;
  slowness.until = edges.back();

  std::stable_sort(paths.begin(), paths.end(), [](const SlowPath& left, const SlowPath& right) {
    const auto ends = [](const SlowPath& path) {
      return path.sender != nullptr ? std::pair(path.sender->rank, path.receiver->rank)
                                    : std::pair(-1, -1);
    };
    return ends(left) < ends(right);
  });
  std::vector<RankIndex> relays;
  std::map<TaskIndex, Nanoseconds> savings;
  std::set<std::tuple<CommunicatorIndex, const Member*, const Member*, int>> seen_paths;
  for (const SlowPath& path : paths) {
    // A collective is as slow as its slowest link, however many it has.
    const bool is_pair = path.is_point_to_point;
    if (seen_paths
            .emplace(path.communicator, is_pair ? path.sender : nullptr,
                     is_pair ? path.receiver : nullptr, std::ilogb(path.call_bytes))
            .second) {
      add_link_savings(timing, path, savings, slowness);
    }
    if (path.sender != nullptr) {
      finding.culprits.push_back(path.sender->rank);
      relays.push_back((path.relay != nullptr ? path.relay : path.sender)->rank);
      add_link(path, slowness.links);
      continue;
    }
    for (const Member& member : timing.job.communicators[path.communicator].members) {
      finding.suspects.push_back(member.rank);
    }
  }
  if (savings.empty()) return std::nullopt;
  sort_unique(finding.culprits);
  sort_unique(finding.suspects);
  std::size_t overlapped = 0;
  for (const auto& [task, time] : savings) {
    candidate.savings.push_back({task, 0, time});
    overlapped += task + 1 < timing.lag.size() && timing.lag[task + 1].may_overlap ? 1 : 0;
  }
  slowness.is_bound = overlapped * 10 > savings.size();
  const std::size_t first_period = period_of(edges, slowness.since).value_or(0);
  slowness.since = edges[first_period];
  slowness.began_later = first_period > 1;
  candidate.duration = slowness.until - slowness.since;
  conclude_slow_link(timing.job, worst, relays, finding);
  return candidate;
}

}  // namespace

// Links that are about as slow are one finding, as late ranks are.
std::vector<Candidate> find_slow_links(const Timing& timing) {
  if (timing.steps.edges.empty()) return {};
  std::vector<SlowPath> paths = find_slow_paths(timing);
  const auto factor = [](const SlowPath& path) { return path.time / path.usual_time; };
  std::stable_sort(paths.begin(), paths.end(), [&](const SlowPath& left, const SlowPath& right) {
    return factor(left) > factor(right);
  });
  std::vector<std::vector<SlowPath>> groups;
  for (const SlowPath& path : paths) {
    const auto group = std::ranges::find_if(groups, [&](const auto& members) {
      const SlowPath& first = members.front();
      if (first.sender == nullptr || path.sender == nullptr) return first.sender == path.sender;
      return first.sender->rank == path.sender->rank || factor(path) > factor(first) / 2;
    });
    if (group != groups.end()) {
      group->push_back(path);
    } else if (groups.size() < kMostLinkFindings) {
      groups.push_back({path});
    }
  }
  std::vector<Candidate> candidates;
  for (std::vector<SlowPath>& group : groups) {
    if (auto candidate = propose_link(timing, std::move(group))) {
      candidates.push_back(std::move(*candidate));
    }
  }
  return candidates;
}

}  // namespace ringside
