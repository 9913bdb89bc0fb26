#include "diagnosis/slow/likeness.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "format/milestones.h"
#include "support/parallel.h"

namespace ringside {
namespace {

// As measured on an H100, and with a margin.
constexpr Nanoseconds kTimeSlice = 23 * kMillisecond / 10;
constexpr Nanoseconds kTurnOnGpu = 3 * kMillisecond;

// Calls `visit(sender)` for each group of the GPU's that only receives, from one rank. Halos and
// all-to-alls send in the same group, and the root of a gather receives from all.
template <class Visit>
void for_each_lone_receive(const Job& job, const Rank& rank, Visit visit) {
  for (auto first = rank.calls.begin(); first != rank.calls.end();) {
    const CallRecord& record = *first->record;
    const auto last = std::find_if(first + 1, rank.calls.end(), [&](const Call& call) {
      return record.group == 0 || call.record->group != record.group;
    });
    const bool is_lone =
        record.on_host == 0 && std::all_of(first, last, [&](const Call& call) {
          return call.record->function == Function::kRecv && call.record->peer == record.peer;
        });
    const Member* sender =
        is_lone ? job.communicators[first->seat.communicator].find(record.peer) : nullptr;
    if (sender != nullptr) visit(sender->rank);
    first = last;
  }
}

// Each in the order of its ranks.
std::vector<std::vector<RankIndex>> find_pipelines(const Job& job) {
  constexpr std::uint64_t kFewestReceives = 5;
  std::vector<RankIndex> parent(job.ranks.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](RankIndex rank) {
    while (parent[rank] != rank) rank = parent[rank] = parent[parent[rank]];
    return rank;
  };
  for (RankIndex rank = 0; rank < static_cast<int>(job.ranks.size()); ++rank) {
    const Table<LaneRecord>& lanes = job.ranks[rank].process->log.lanes;
    // A scatter at start-up makes no pipeline.
    if (std::none_of(lanes.begin(), lanes.end(), [](const LaneRecord& lane) {
          return lane.lane.kind == LaneKind::kReceives && lane.calls >= kFewestReceives;
        })) {
      continue;
    }
    for_each_lone_receive(job, job.ranks[rank],
                          [&](RankIndex sender) { parent[root(sender)] = root(rank); });
  }
  std::vector<std::vector<RankIndex>> pipelines(job.ranks.size());
  for (RankIndex rank = 0; rank < static_cast<int>(job.ranks.size()); ++rank) {
    pipelines[root(rank)].push_back(rank);
  }
  std::erase_if(pipelines, [](const auto& ranks) { return ranks.size() < 2; });
  return pipelines;
}

// Its place in its pipeline cannot be told.
bool lacks_neighbour(const Job& job, const Rank& rank) {
  return std::any_of(rank.seats.begin(), rank.seats.end(), [&](const Seat& seat) {
    const Communicator& communicator = job.communicators[seat.communicator];
    const std::span<const LaneRecord> lanes = lanes_of(*seat.member);
    return communicator.witness() != Witness::kMpi &&
           std::any_of(lanes.begin(), lanes.end(), [&](const LaneRecord& each) {
             return each.lane.kind != LaneKind::kCollectives &&
                    communicator.find(each.lane.peer) == nullptr;
           });
  });
}

// Tensor-parallel ranks are on one host, and are slow together if that is.
bool has_replicas_elsewhere(const Job& job, const std::vector<std::vector<RankIndex>>& pipelines) {
  const auto share_host = [&](RankIndex one, RankIndex other) {
    return job.ranks[one].process->log.identity.host == job.ranks[other].process->log.identity.host;
  };
  return std::any_of(pipelines.begin(), pipelines.end(), [&](const std::vector<RankIndex>& ranks) {
    return !std::equal(ranks.begin(), ranks.end(), pipelines[0].begin(), pipelines[0].end(),
                       share_host);
  });
}

std::uint64_t find_unseen_functions(const Rank& rank) {
  constexpr int kMostFunctions = 32;
  std::uint64_t bits = 0;
  std::uint64_t pending = 0;
  for (const Call& call : rank.calls) {
    const std::uint64_t bit = std::uint64_t{1}
                              << static_cast<int>(call.record->function) % kMostFunctions;
    const std::optional<Span> span = span_of(*call.record);
    if (!span) {
      // The last calls have merely not ended yet.
      if (call.record->on_host == 0 && call.record->expects_kernel == 0) pending |= bit;
    } else {
      bits |= std::exchange(pending, 0) | (span->start_is_seen ? 0 : bit << kMostFunctions);
    }
  }
  return bits;
}

}  // namespace

std::vector<Likeness> find_likeness(const Job& job) {
  std::vector<Likeness> likeness(job.ranks.size());
  auto found_pipelines = start_beside(job.ranks.size(), [&] { return find_pipelines(job); });
  for (RankIndex rank = 0; rank < static_cast<int>(job.ranks.size()); ++rank) {
    if (lacks_neighbour(job, job.ranks[rank])) likeness[rank].stage = -1 - rank;
  }
  for_each_in_parallel(job.ranks.size(), [&](std::size_t rank) {
    likeness[rank].unseen = find_unseen_functions(job.ranks[rank]);
  });
  const std::vector<std::vector<RankIndex>> pipelines = found_pipelines.get();
  const bool has_replicas = has_replicas_elsewhere(job, pipelines);
  for (const std::vector<RankIndex>& ranks : pipelines) {
    const bool is_broken = std::any_of(ranks.begin(), ranks.end(),
                                       [&](RankIndex rank) { return likeness[rank].stage < 0; });
    const int stages = static_cast<int>(ranks.size());
    for (int stage = 1; stage <= stages; ++stage) {
      // Without replicas, the stages between the first and the last are each other's like.
      const bool is_inner = !has_replicas && stage > 1 && stage < stages;
      const RankIndex rank = ranks[stage - 1];
      likeness[rank].stage = is_broken ? -1 - rank : (is_inner ? 2 : stage);
    }
  }

  // Where the GPU is not known, all of a machine's ranks may share one.
  std::map<std::pair<std::string_view, std::string_view>, std::vector<RankIndex>> by_gpu;
  for (RankIndex index = 0; index < static_cast<int>(job.ranks.size()); ++index) {
    const Rank& rank = job.ranks[index];
    if (rank.process->log.identity.vendor == Vendor::kMpi) continue;
    by_gpu[{rank.process->log.identity.boot, rank.bus_id}].push_back(index);
  }
  for (const auto& [gpu, ranks] : by_gpu) {
    for (const RankIndex rank : ranks) {
      likeness[rank].turn = ranks.size() > 1 ? kTurnOnGpu * std::ssize(ranks) : 0;
      if (!gpu.second.empty()) {
        likeness[rank].turns_of_others = kTimeSlice * (std::ssize(ranks) - 1);
      }
    }
  }
  return likeness;
}

}  // namespace ringside
