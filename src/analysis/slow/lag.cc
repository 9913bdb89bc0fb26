#include "analysis/slow/lag.h"

#include <cmath>
#include <unordered_map>

#include "analysis/slow/statistics.h"
#include "base/parallel.h"

namespace ringside {
namespace {

// A kernel that begins this soon after the one before was queued behind it.
constexpr Nanoseconds kQueuedGap = kMillisecond / 10;
// The proxy may report a call's end this much after the host has seen it.
constexpr Nanoseconds kLatestReport = kMillisecond;

struct Transition {
  // The same on peer ranks for the gap between the same two calls; 0 if there is none.
  std::uint64_t instance = 0;
  // The same for every gap between calls of the same two kinds.
  std::uint64_t kind = 0;
};

// Peer ranks may be in different communicators, which are matched by shape and order of creation.
std::map<CommunicatorIndex, std::uint64_t> name_communicators(const Job& job, const Rank& rank) {
  std::vector<const Member*> members = rank.memberships;
  std::ranges::sort(members, {}, &Member::index);
  std::map<std::uint64_t, int> counts;
  std::map<CommunicatorIndex, std::uint64_t> names;
  for (const Member* member : members) {
    const Communicator& communicator = job.communicators[member->communicator];
    if (communicator.is_rendezvous()) continue;
    const int spread = job.ranks[communicator.members.back().rank].number -
                       job.ranks[communicator.members.front().rank].number;
    const std::uint64_t shape = hash_pair(communicator.size, spread);
    names[member->communicator] = hash_pair(shape, counts[shape]++);
  }
  return names;
}

void name_transitions(const Schedule& schedule, RankIndex rank, int stage,
                      std::vector<Transition>& transitions) {
  const Job& job = schedule.job();
  std::map<CommunicatorIndex, std::uint64_t> names = name_communicators(job, job.ranks[rank]);
  // Destinations differ from rank to rank, so several sends are told apart by their order.
  std::unordered_map<std::uint64_t, int> repeats;
  Transition previous;
  for (const Task& task : schedule.tasks_of(rank)) {
    const Operation& call = *task.call;
    const bool has_peer = is_point_to_point(call.function);
    const std::uint64_t what =
        hash_pair(has_peer ? 0 : names[task.call->communicator],
                  static_cast<std::uint64_t>(call.function) << 2 |
                      (task.span.start_is_seen ? 2 : 0) | (task.arrives ? 1 : 0));
    const Transition own{task.match != Task::kNoMatch ? hash_pair(what, call.sequence) : 0,
                         hash_pair(what, std::bit_width(call.bytes()))};
    if (previous.instance != 0 && own.instance != 0) {
      const std::uint64_t pair = hash_pair(hash_pair(stage, previous.instance), own.instance);
      transitions[schedule.index_of(task)] = {has_peer ? hash_pair(pair, repeats[pair]++) : pair,
                                              hash_pair(hash_pair(stage, previous.kind), own.kind)};
    }
    previous = own;
  }
}

// The transition before each task, with its hashes replaced by numbers from 1.
class Transitions {
 public:
  Transitions(const Schedule& schedule, const std::vector<Role>& roles)
      : schedule_(schedule), by_task_(schedule.tasks().size()) {
    for_each_in_parallel(roles.size(), [&](std::size_t rank) {
      name_transitions(schedule, static_cast<RankIndex>(rank), roles[rank].stage, by_task_);
    });
    for (Transition& each : by_task_) {
      each = {instances_.try_emplace(each.instance, instances_.size()).first->second,
              kinds_.try_emplace(each.kind, kinds_.size()).first->second};
    }
  }

  const Transition& before(const Task& task) const { return by_task_[schedule_.index_of(task)]; }
  // Both counts include number 0.
  std::size_t instances() const { return instances_.size(); }
  std::size_t kinds() const { return kinds_.size(); }

 private:
  const Schedule& schedule_;
  std::vector<Transition> by_task_;
  std::unordered_map<std::uint64_t, std::uint32_t> instances_{{0, 0}};
  std::unordered_map<std::uint64_t, std::uint32_t> kinds_{{0, 0}};
};

// The time from the start of the previous task to the start of this one.
Nanoseconds stride_of(const Task& task) { return task.span.begin - (&task - 1)->span.begin; }

// How long before the previous task's end the host made this call.
Nanoseconds lead_of(const Task& task) { return (&task - 1)->span.end - task.span.submitted; }

// The kinds of transition in which the GPU computes during the first call, so that the second
// follows its start more steadily than its end. A step's longest gap never counts.
std::vector<bool> find_overlaps(const Schedule& schedule, const Transitions& transitions) {
  struct Votes {
    const Task* latest = nullptr;
    double count = 0;
    double for_overlap = 0;
    double gaps = 0;
    int tasks = 0;
    bool recurs = false;
  };
  std::vector<Votes> by_kind(transitions.kinds());
  for (const Task& task : schedule.tasks()) {
    const std::uint64_t kind = transitions.before(task).kind;
    if (kind == 0 || task.on_host || task.gap.total() < kQueuedGap) continue;
    Votes& votes = by_kind[kind];
    votes.gaps += static_cast<double>(task.gap.total());
    votes.tasks += 1;
    const Task* before = std::exchange(votes.latest, &task);
    if (before == nullptr || before->rank != task.rank) continue;
    votes.recurs = true;
    const Nanoseconds of_stride = std::abs(stride_of(task) - stride_of(*before));
    const Nanoseconds of_gap = std::abs(task.gap.total() - before->gap.total());
    // Stride and gap vary differently only if the first call's duration varied.
    if (std::min(of_stride, of_gap) * 2 >= std::max(of_stride, of_gap)) continue;
    votes.count += 1;
    votes.for_overlap += of_stride < of_gap ? 1 : 0;
  }
  double longest = 0;
  for (const Votes& votes : by_kind) {
    if (votes.recurs) longest = std::max(longest, votes.gaps / votes.tasks);
  }
  std::vector<bool> overlaps;
  overlaps.reserve(by_kind.size());
  for (const Votes& votes : by_kind) {
    // Two standard deviations above an even vote.
    overlaps.push_back(votes.for_overlap > votes.count / 2 + std::sqrt(votes.count) &&
                       votes.gaps / votes.tasks < longest);
  }
  return overlaps;
}

struct Usual {
  OwnTime gap;
  Nanoseconds stride = 0;
  Nanoseconds lead = 0;
};

// What the same transition took on the other ranks.
class UsualTimes {
 public:
  UsualTimes(const Schedule& schedule, const Transitions& transitions)
      : transitions_(transitions), by_instance_(transitions.instances()) {
    std::vector<Samples> samples(transitions.instances());
    for (const Task& task : schedule.tasks()) {
      if (const std::uint64_t instance = transitions.before(task).instance) {
        samples[instance].add(task);
      }
    }
    for_each_in_parallel(samples.size(), [&](std::size_t instance) {
      Samples& own = samples[instance];
      if (own.first_rank == own.last_rank) return;
      by_instance_[instance] = {
          OthersMedian(std::move(own.gaps)), OthersMedian(std::move(own.hosts)),
          OthersMedian(std::move(own.unsure)), OthersMedian(std::move(own.strides)),
          OthersMedian(std::move(own.leads))};
    });
  }

  // Nothing if no other rank has this transition.
  std::optional<Usual> before(const Task& task) const {
    const std::optional<Medians>& medians = by_instance_[transitions_.before(task).instance];
    if (!medians) return std::nullopt;
    const Nanoseconds host = medians->host.without(task.gap.host);
    return Usual{{host, medians->gap.without(task.gap.total()) - host,
                  medians->unsure.without(task.gap.unsure)},
                 medians->stride.without(stride_of(task)),
                 medians->lead.without(lead_of(task))};
  }

 private:
  struct Samples {
    void add(const Task& task) {
      if (gaps.empty()) first_rank = task.rank;
      last_rank = task.rank;
      gaps.push_back(task.gap.total());
      hosts.push_back(task.gap.host);
      unsure.push_back(task.gap.unsure);
      strides.push_back(stride_of(task));
      leads.push_back(lead_of(task));
    }

    RankIndex first_rank = 0;
    RankIndex last_rank = 0;
    std::vector<Nanoseconds> gaps;
    std::vector<Nanoseconds> hosts;
    std::vector<Nanoseconds> unsure;
    std::vector<Nanoseconds> strides;
    std::vector<Nanoseconds> leads;
  };
  struct Medians {
    OthersMedian<Nanoseconds> gap;
    OthersMedian<Nanoseconds> host;
    OthersMedian<Nanoseconds> unsure;
    OthersMedian<Nanoseconds> stride;
    OthersMedian<Nanoseconds> lead;
  };

  const Transitions& transitions_;
  std::vector<std::optional<Medians>> by_instance_;
};

// The median stride of each kind of transition, over ranks that were neither late nor queued.
std::vector<std::optional<Nanoseconds>> find_open_strides(const Schedule& schedule,
                                                          const Transitions& transitions,
                                                          const UsualTimes& usual) {
  std::vector<std::vector<Nanoseconds>> strides(transitions.kinds());
  for (const Task& task : schedule.tasks()) {
    if (task.gap.total() < kQueuedGap) continue;
    const std::optional<Usual> peers = usual.before(task);
    if (peers && task.gap.total() <= peers->gap.total()) {
      strides[transitions.before(task).kind].push_back(stride_of(task));
    }
  }
  std::vector<std::optional<Nanoseconds>> medians(strides.size());
  for (std::size_t kind = 0; kind < strides.size(); ++kind) {
    if (!strides[kind].empty()) medians[kind] = median(std::move(strides[kind]));
  }
  return medians;
}

}  // namespace

std::vector<Lag> find_lags(const Schedule& schedule, const std::vector<Role>& roles) {
  const Transitions transitions(schedule, roles);
  const std::vector<bool> overlaps = find_overlaps(schedule, transitions);
  const UsualTimes usual(schedule, transitions);
  const auto open_strides = find_open_strides(schedule, transitions, usual);

  std::vector<Lag> lag(schedule.tasks().size());
  // How far the rank is behind its peers, and what share of its last long gap its GPU lost.
  Nanoseconds behind = 0;
  double lost_by_gpu = 0;
  bool host_is_behind = false;
  for (const Task& task : schedule.tasks()) {
    const std::optional<Usual> peers = usual.before(task);
    if (!peers) {
      behind = 0;
      host_is_behind = false;
      continue;
    }
    Lag& own = lag[schedule.index_of(task)];
    own.has_peers = true;
    const Nanoseconds gap = task.gap.total();
    const std::uint64_t kind = transitions.before(task).kind;
    own.may_overlap = overlaps[kind] || (gap < kQueuedGap && task.bundle > 0 && !task.on_host &&
                                         !is_point_to_point(task.function));
    const OwnTime apparent = task.gap.beyond(peers->gap);
    if (std::abs(apparent.total()) < roles[task.rank].sharing_delay) continue;
    own.apparent = apparent.total();

    // What the peers computed while their call was queued is not seen, and may equal this whole
    // gap. A host that waits for each call's end has queued nothing, however soon it calls again.
    const bool peers_are_queued = !task.on_host && peers->gap.total() < kQueuedGap &&
                                  (task.span.start_is_seen || peers->lead > kLatestReport);
    // A GPU that seems late right after its host was most likely shows the same delay again.
    const bool is_carried = host_is_behind && !peers_are_queued && apparent.gpu > apparent.host &&
                            std::abs(stride_of(task) - peers->stride) < apparent.total() / 2;
    const std::optional<Nanoseconds>& open = open_strides[kind];
    const bool is_hidden = peers_are_queued && behind > (open ? gap / 2 : gap + gap / 10);
    // Strides cannot be compared if they include an unseen wait, or are known only roughly.
    if ((!overlaps[kind] && !is_carried && !is_hidden) || task.span.unseen_from != kNever ||
        task.gap.unsure + peers->gap.unsure > 0) {
      host_is_behind = apparent.host > std::abs(apparent.gpu);
      behind = apparent.total();
      own.time = behind > 0 ? behind - roles[task.rank].slices_of_others : behind;
      own.host_over_gpu = apparent.host - apparent.gpu;
      lost_by_gpu =
          std::clamp(static_cast<double>(apparent.gpu) / static_cast<double>(gap + 1), 0.0, 1.0);
      continue;
    }
    if (gap < kQueuedGap) continue;
    if (!peers_are_queued) {
      own.time = stride_of(task) - peers->stride;
    } else if (open) {
      own.time = std::clamp<Nanoseconds>(
          stride_of(task) - *open, 0,
          static_cast<Nanoseconds>(lost_by_gpu * static_cast<double>(stride_of(task))));
    }
    own.host_over_gpu = task.gap.host > task.gap.gpu ? own.time : -own.time;
    behind += own.time;
  }
  return lag;
}

}  // namespace ringside
