#include "analysis/slow/excess.h"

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
  // The same on like ranks for the gap between the same two calls; 0 if there is none.
  std::uint64_t instance = 0;
  // And for every gap between calls of the same two kinds.
  std::uint64_t kind = 0;
};

// Like ranks have different communicators, but of the same shapes and in the same order.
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
  // Peers differ by rank, so those of several sends are told apart by their order.
  std::unordered_map<std::uint64_t, int> repeats;
  Transition previous;
  for (const Stop& stop : schedule.stops_of(rank)) {
    const Operation& call = *stop.call;
    const bool has_peer = is_point_to_point(call.function);
    const std::uint64_t what =
        hash_pair(has_peer ? 0 : names[stop.call->communicator],
                  static_cast<std::uint64_t>(call.function) << 2 |
                      (stop.span.start_is_seen ? 2 : 0) | (stop.comes ? 1 : 0));
    const Transition own{stop.meeting != Stop::kNoMeeting ? hash_pair(what, call.sequence) : 0,
                         hash_pair(what, std::bit_width(call.bytes()))};
    if (previous.instance != 0 && own.instance != 0) {
      const std::uint64_t pair = hash_pair(hash_pair(stage, previous.instance), own.instance);
      transitions[schedule.index_of(stop)] = {has_peer ? hash_pair(pair, repeats[pair]++) : pair,
                                              hash_pair(hash_pair(stage, previous.kind), own.kind)};
    }
    previous = own;
  }
}

// The transition before each stop, with numbers from 1 in place of its names.
class Transitions {
 public:
  Transitions(const Schedule& schedule, const std::vector<Role>& roles)
      : schedule_(schedule), by_stop_(schedule.stops().size()) {
    for_each_in_parallel(roles.size(), [&](std::size_t rank) {
      name_transitions(schedule, static_cast<RankIndex>(rank), roles[rank].stage, by_stop_);
    });
    for (Transition& each : by_stop_) {
      each = {instances_.try_emplace(each.instance, instances_.size()).first->second,
              kinds_.try_emplace(each.kind, kinds_.size()).first->second};
    }
  }

  const Transition& before(const Stop& stop) const { return by_stop_[schedule_.index_of(stop)]; }
  // These count number 0 too.
  std::size_t instances() const { return instances_.size(); }
  std::size_t kinds() const { return kinds_.size(); }

 private:
  const Schedule& schedule_;
  std::vector<Transition> by_stop_;
  std::unordered_map<std::uint64_t, std::uint32_t> instances_{{0, 0}};
  std::unordered_map<std::uint64_t, std::uint32_t> kinds_{{0, 0}};
};

// From the beginning of the stop before.
Nanoseconds stride_of(const Stop& stop) { return stop.span.begin - (&stop - 1)->span.begin; }

// How long before the end of the stop before the host made its call.
Nanoseconds lead_of(const Stop& stop) { return (&stop - 1)->span.end - stop.span.submitted; }

// The kinds of transition in which the GPU computes beside the first call. The second then follows
// the first one's beginning more steadily than its end. The longest gap of a step never counts.
std::vector<bool> find_overlaps(const Schedule& schedule, const Transitions& transitions) {
  struct Votes {
    const Stop* latest = nullptr;
    double count = 0;
    double for_overlap = 0;
    double gaps = 0;
    int stops = 0;
    bool recurs = false;
  };
  std::vector<Votes> by_kind(transitions.kinds());
  for (const Stop& stop : schedule.stops()) {
    const std::uint64_t kind = transitions.before(stop).kind;
    if (kind == 0 || stop.on_host || stop.gap.total() < kQueuedGap) continue;
    Votes& votes = by_kind[kind];
    votes.gaps += static_cast<double>(stop.gap.total());
    votes.stops += 1;
    const Stop* before = std::exchange(votes.latest, &stop);
    if (before == nullptr || before->rank != stop.rank) continue;
    votes.recurs = true;
    const Nanoseconds of_stride = std::abs(stride_of(stop) - stride_of(*before));
    const Nanoseconds of_gap = std::abs(stop.gap.total() - before->gap.total());
    // The two differ only as far as the first call's time did.
    if (std::min(of_stride, of_gap) * 2 >= std::max(of_stride, of_gap)) continue;
    votes.count += 1;
    votes.for_overlap += of_stride < of_gap ? 1 : 0;
  }
  double longest = 0;
  for (const Votes& votes : by_kind) {
    if (votes.recurs) longest = std::max(longest, votes.gaps / votes.stops);
  }
  std::vector<bool> overlaps;
  overlaps.reserve(by_kind.size());
  for (const Votes& votes : by_kind) {
    // Two standard deviations above an even vote.
    overlaps.push_back(votes.for_overlap > votes.count / 2 + std::sqrt(votes.count) &&
                       votes.gaps / votes.stops < longest);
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
    for (const Stop& stop : schedule.stops()) {
      if (const std::uint64_t instance = transitions.before(stop).instance) {
        samples[instance].add(stop);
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

  // Nothing if no other rank has it.
  std::optional<Usual> before(const Stop& stop) const {
    const std::optional<Medians>& medians = by_instance_[transitions_.before(stop).instance];
    if (!medians) return std::nullopt;
    const Nanoseconds host = medians->host.without(stop.gap.host);
    return Usual{{host, medians->gap.without(stop.gap.total()) - host,
                  medians->unsure.without(stop.gap.unsure)},
                 medians->stride.without(stride_of(stop)),
                 medians->lead.without(lead_of(stop))};
  }

 private:
  struct Samples {
    void add(const Stop& stop) {
      if (gaps.empty()) first_rank = stop.rank;
      last_rank = stop.rank;
      gaps.push_back(stop.gap.total());
      hosts.push_back(stop.gap.host);
      unsure.push_back(stop.gap.unsure);
      strides.push_back(stride_of(stop));
      leads.push_back(lead_of(stop));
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

// By kind of transition, from the ranks that were neither late nor queued in one.
std::vector<std::optional<Nanoseconds>> find_open_strides(const Schedule& schedule,
                                                          const Transitions& transitions,
                                                          const UsualTimes& usual) {
  std::vector<std::vector<Nanoseconds>> strides(transitions.kinds());
  for (const Stop& stop : schedule.stops()) {
    if (stop.gap.total() < kQueuedGap) continue;
    const std::optional<Usual> like = usual.before(stop);
    if (like && stop.gap.total() <= like->gap.total()) {
      strides[transitions.before(stop).kind].push_back(stride_of(stop));
    }
  }
  std::vector<std::optional<Nanoseconds>> medians(strides.size());
  for (std::size_t kind = 0; kind < strides.size(); ++kind) {
    if (!strides[kind].empty()) medians[kind] = median(std::move(strides[kind]));
  }
  return medians;
}

}  // namespace

std::vector<Excess> find_excess(const Schedule& schedule, const std::vector<Role>& roles) {
  const Transitions transitions(schedule, roles);
  const std::vector<bool> overlaps = find_overlaps(schedule, transitions);
  const UsualTimes usual(schedule, transitions);
  const auto open_strides = find_open_strides(schedule, transitions, usual);

  std::vector<Excess> excess(schedule.stops().size());
  // How far the rank's computing is behind that of its like, and what share of its last long gap
  // its GPU lost.
  Nanoseconds behind = 0;
  double lost_by_gpu = 0;
  bool host_is_behind = false;
  for (const Stop& stop : schedule.stops()) {
    const std::optional<Usual> like = usual.before(stop);
    if (!like) {
      behind = 0;
      host_is_behind = false;
      continue;
    }
    Excess& own = excess[schedule.index_of(stop)];
    own.has_like = true;
    const Nanoseconds gap = stop.gap.total();
    const std::uint64_t kind = transitions.before(stop).kind;
    own.may_overlap = overlaps[kind] || (gap < kQueuedGap && stop.bundle > 0 && !stop.on_host &&
                                         !is_point_to_point(stop.function));
    const OwnTime apparent = stop.gap.beyond(like->gap);
    if (std::abs(apparent.total()) < roles[stop.rank].turn) continue;
    own.apparent = apparent.total();

    // What the like did while their call was queued is not seen, and may be all of this gap.
    // A host that waits for each call's end has queued nothing, however soon it makes the next.
    const bool like_are_queued = !stop.on_host && like->gap.total() < kQueuedGap &&
                                 (stop.span.start_is_seen || like->lead > kLatestReport);
    // A late host hardly has a GPU that is then late by just as much.
    const bool is_carried = host_is_behind && !like_are_queued && apparent.gpu > apparent.host &&
                            std::abs(stride_of(stop) - like->stride) < apparent.total() / 2;
    const std::optional<Nanoseconds>& open = open_strides[kind];
    const bool is_hidden = like_are_queued && behind > (open ? gap / 2 : gap + gap / 10);
    // A stride would include the wait that is not seen.
    // Nor can one be compared that is known only roughly.
    if ((!overlaps[kind] && !is_carried && !is_hidden) || stop.span.unseen_from != kNever ||
        stop.gap.unsure + like->gap.unsure > 0) {
      host_is_behind = apparent.host > std::abs(apparent.gpu);
      behind = apparent.total();
      own.time = behind > 0 ? behind - roles[stop.rank].turns_of_others : behind;
      own.host_over_gpu = apparent.host - apparent.gpu;
      lost_by_gpu =
          std::clamp(static_cast<double>(apparent.gpu) / static_cast<double>(gap + 1), 0.0, 1.0);
      continue;
    }
    if (gap < kQueuedGap) continue;
    if (!like_are_queued) {
      own.time = stride_of(stop) - like->stride;
    } else if (open) {
      own.time = std::clamp<Nanoseconds>(
          stride_of(stop) - *open, 0,
          static_cast<Nanoseconds>(lost_by_gpu * static_cast<double>(stride_of(stop))));
    }
    own.host_over_gpu = stop.gap.host > stop.gap.gpu ? own.time : -own.time;
    behind += own.time;
  }
  return excess;
}

}  // namespace ringside
