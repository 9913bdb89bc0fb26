#include "analysis/slow/roles.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/disjoint_sets.h"
#include "base/parallel.h"

namespace ringside {
namespace {

// As measured on an H100, and with a margin.
constexpr Nanoseconds kTimeSlice = 23 * kMillisecond / 10;
constexpr Nanoseconds kTurnOnGpu = 3 * kMillisecond;

// Calls `visit(sender)` for each group of GPU calls that only receives, from a single rank. That
// leaves out halos and all-to-alls, which also send, and the root of a gather.
template <class Visit>
void for_each_lone_receive(const Job& job, const Rank& rank, Visit visit) {
  for (auto first = rank.operations.begin(); first != rank.operations.end();) {
    const auto last = std::find_if(first + 1, rank.operations.end(), [&](const Operation& call) {
      return first->group == 0 || call.group != first->group;
    });
    const bool is_lone = !first->on_host && std::all_of(first, last, [&](const Operation& call) {
      return call.function == Function::kRecv && call.peer == first->peer;
    });
    const Member* sender =
        is_lone ? job.communicators[first->communicator].find(first->peer) : nullptr;
    if (sender != nullptr) visit(sender->rank);
    first = last;
  }
}

// Each pipeline's ranks are sorted.
std::vector<std::vector<RankIndex>> find_pipelines(const Job& job) {
  constexpr std::uint64_t kFewestReceives = 5;
  DisjointSets sets(job.ranks.size());
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const Table<CallSeries>& all_series = job.ranks[rank].process->series;
    // A scatter at start-up makes no pipeline.
    if (std::ranges::none_of(all_series, [](const CallSeries& series) {
          return series.id.kind == SeriesKind::kReceives && series.calls >= kFewestReceives;
        })) {
      continue;
    }
    for_each_lone_receive(job, job.ranks[rank], [&](RankIndex sender) { sets.join(sender, rank); });
  }
  std::vector<std::vector<RankIndex>> pipelines(job.ranks.size());
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    pipelines[sets.lowest_with(rank)].push_back(rank);
  }
  std::erase_if(pipelines, [](const auto& ranks) { return ranks.size() < 2; });
  return pipelines;
}

// Without the data of a rank that it exchanges with, a rank's pipeline stage cannot be told.
bool lacks_neighbour(const Job& job, const Rank& rank) {
  return std::ranges::any_of(rank.memberships, [&](const Member* member) {
    return !member->library->matches_by_tag &&
           std::ranges::any_of(member->all_series(), [&](const CallSeries& each) {
             return each.id.kind != SeriesKind::kCollectives &&
                    job.communicators[member->communicator].find(each.id.peer) == nullptr;
           });
  });
}

// Tensor-parallel ranks share a host and are slow together, so only other hosts count as replicas.
bool has_replicas_elsewhere(const Job& job, const std::vector<std::vector<RankIndex>>& pipelines) {
  const auto share_host = [&](RankIndex one, RankIndex other) {
    return job.ranks[one].process->host == job.ranks[other].process->host;
  };
  return std::ranges::any_of(pipelines, [&](const std::vector<RankIndex>& ranks) {
    return !std::equal(ranks.begin(), ranks.end(), pipelines[0].begin(), pipelines[0].end(),
                       share_host);
  });
}

std::uint64_t find_unseen_functions(const Rank& rank) {
  constexpr int kMostFunctions = 32;
  std::uint64_t bits = 0;
  std::uint64_t pending = 0;
  for (const Operation& call : rank.operations) {
    const std::uint64_t bit = std::uint64_t{1} << static_cast<int>(call.function) % kMostFunctions;
    if (call.ended != 0) {
      bits |= std::exchange(pending, 0) | (call.span().start_is_seen ? 0 : bit << kMostFunctions);
    } else if (!call.on_host && call.evidence != Evidence::kDeviceEvent && call.started == 0) {
      // The last calls have merely not ended yet.
      pending |= bit;
    }
  }
  return bits;
}

}  // namespace

std::vector<Role> find_roles(const Job& job) {
  std::vector<Role> roles(job.ranks.size());
  auto found_pipelines = start_beside(job.ranks.size(), [&] { return find_pipelines(job); });
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    if (lacks_neighbour(job, job.ranks[rank])) roles[rank].stage = -1 - rank;
  }
  for_each_in_parallel(job.ranks.size(), [&](std::size_t rank) {
    roles[rank].unseen = find_unseen_functions(job.ranks[rank]);
  });
  const std::vector<std::vector<RankIndex>> pipelines = found_pipelines.get();
  const bool has_replicas = has_replicas_elsewhere(job, pipelines);
  for (const std::vector<RankIndex>& ranks : pipelines) {
    const bool is_broken =
        std::ranges::any_of(ranks, [&](RankIndex rank) { return roles[rank].stage < 0; });
    const int stages = static_cast<int>(ranks.size());
    for (int stage = 1; stage <= stages; ++stage) {
      // Without replicas, the stages between the first and the last are compared with each other.
      const bool is_inner = !has_replicas && stage > 1 && stage < stages;
      const RankIndex rank = ranks[stage - 1];
      roles[rank].stage = is_broken ? -1 - rank : (is_inner ? 2 : stage);
    }
  }

  // Where the GPU is not known, all of a machine's ranks may share one.
  std::map<std::pair<std::string_view, std::string_view>, std::vector<RankIndex>> by_gpu;
  for (RankIndex index = 0; index < std::ssize(job.ranks); ++index) {
    const Rank& rank = job.ranks[index];
    if (!rank.process->library->uses_gpus) continue;
    by_gpu[{rank.process->boot, rank.bus_id}].push_back(index);
  }
  for (const auto& [gpu, ranks] : by_gpu) {
    for (const RankIndex rank : ranks) {
      roles[rank].sharing_delay = ranks.size() > 1 ? kTurnOnGpu * std::ssize(ranks) : 0;
      if (!gpu.second.empty()) {
        roles[rank].slices_of_others = kTimeSlice * (std::ssize(ranks) - 1);
      }
    }
  }
  return roles;
}

}  // namespace ringside
