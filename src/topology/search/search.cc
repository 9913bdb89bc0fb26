#include "topology/search/search.h"

#include <algorithm>
#include <numeric>

namespace ringside::topology {
namespace {

constexpr int kStepsInAll = 1 << 19;
constexpr int kStepsPerAttempt = 1 << 14;
constexpr int kStepsForSameChannels = 1 << 8;

PathType one_farther(PathType type) { return PathType{index_of(type) + 1}; }

bool may_cross_nics(const View& view, Pattern pattern, CrossNic how) {
  return view.ports.size() > 1 && view.context->settings.cross_nic == how &&
         (pattern == Pattern::kRing || pattern == Pattern::kBalancedTree);
}

// Two islands of NVLink with a slower link between: trees do well there, given two channels.
bool has_two_islands(const View& view) {
  std::vector<int> island(view.size());
  std::iota(island.begin(), island.end(), 0);
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    for (int later = gpu + 1; later < view.size(); ++later) {
      if (view.gpu_to_gpu[gpu][later].type == PathType::kNvl) island[later] = island[gpu];
    }
  }
  int islands = 0;
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    islands += std::ranges::count(island, gpu) > 1 ? 1 : 0;
  }
  return islands == 2;
}

class Search {
 public:
  Search(const View& view, Pattern pattern, ChannelRange range)
      : view_(view),
        packer_(view),
        range_(range),
        capability_(view.lowest_capability()),
        speeds_(search_speeds(view.rules(), capability_, view.weighs_network())),
        strictest_(strictest_terms(view, pattern)),
        terms_(strictest_) {
    best_.terms = strictest_;
    if (view.size() > 1) farthest_intra_ = type_range(view.gpu_to_gpu, true).farthest;
    if (view.weighs_network() &&
        !(view.rules().tries_all_nic_paths_before_hopper && capability_ < 90)) {
      farthest_inter_ = type_range(view.gpu_to_port, false).farthest;
    }
  }

  Graph run() {
    explore();
    halve_fast_channels();
    speed_up();
    return best_.size() > 0 || strictest_.pattern == Pattern::kNvls ? best_
                                                                    : fallback(view_, best_.terms);
  }

 private:
  void attempt() {
    const int steps = terms_.same_channels ? kStepsForSameChannels : kStepsPerAttempt;
    steps_in_all_ -= steps;
    outcome_ = packer_.attempt(terms_, range_, steps, best_);
  }

  template <class IsTooFast>
  void start_below(IsTooFast is_too_fast) {
    speed_ = std::find_if_not(speeds_.begin(), speeds_.end() - 1, is_too_fast) - speeds_.begin();
    terms_.intra_bandwidth = terms_.inter_bandwidth = speeds_[speed_];
  }

  // Loosens the terms like an odometer, the cheapest concession turning fastest. A concession that
  // is used up returns to its strictest value and lets the next one turn.
  void explore() {
    // A chain has one link fewer than a ring, so its GPUs can carry a little more.
    const int gpus =
        view_.rules().separates_rank_from_device ? view_.hardware->gpus.size() : view_.size();
    float room = view_.gpu_bandwidth;
    if (terms_.pattern != Pattern::kRing && gpus > 1) room *= gpus / (gpus - 1.0);
    start_below(
        [&](float speed) { return speed > view_.widest_path || speed * range_.fewest > room; });
    while (true) {
      attempt();
      if (outcome_.is_perfect ||
          best_.size() * best_.terms.inter_bandwidth >= view_.gpu_bandwidth) {
        return;
      }
      if (let_channels_differ()) continue;
      steps_in_all_ += outcome_.steps_left;
      if (steps_in_all_ < 0 && has_found_any()) return;
      if (!(simplify_tree() || reach_farther_gpus() || reach_farther_nics() || cross_nics() ||
            slow_down())) {
        return;
      }
    }
  }

  bool has_found_any() const { return best_.size() > 0; }

  bool let_channels_differ() {
    // Traffic between AMD sockets does better in one order.
    const bool must_agree =
        view_.hardware->first_cpu().maker == CpuMaker::kAmd && terms_.intra_type == PathType::kSys;
    const bool turns = terms_.same_channels && !must_agree;
    terms_.same_channels = !turns && strictest_.same_channels;
    return turns;
  }

  // Once a plain tree is the best, balanced ones are not tried again.
  bool simplify_tree() {
    const bool turns = capability_ >= 90 && terms_.pattern == Pattern::kBalancedTree;
    terms_.pattern = turns ? Pattern::kTree : best_.terms.pattern;
    return turns;
  }

  bool reach_farther_gpus() {
    const PathType type = terms_.intra_type;
    const PathType limit = view_.weighs_network() ? terms_.inter_type : farthest_intra_;
    const bool turns = type < std::min(limit, PathType::kNet) &&
                       (!has_found_any() || type < best_.terms.intra_type);
    terms_.intra_type = turns ? one_farther(type) : strictest_.intra_type;
    return turns;
  }

  // Paths up to PXN are always worth a try.
  bool reach_farther_nics() {
    const PathType type = terms_.inter_type;
    const bool turns =
        view_.weighs_network() && type < std::min(farthest_inter_, PathType::kNet) &&
        (!has_found_any() || type < std::max(best_.terms.inter_type, PathType::kPxn));
    terms_.inter_type = turns ? one_farther(type) : strictest_.inter_type;
    return turns;
  }

  bool cross_nics() {
    const bool turns = terms_.cross_nic == CrossNic::kNever &&
                       may_cross_nics(view_, best_.terms.pattern, CrossNic::kIfFaster);
    terms_.cross_nic = turns ? CrossNic::kIfFaster : strictest_.cross_nic;
    return turns;
  }

  // Down to about half the speed of the best graph, where twice its channels could still match it.
  bool slow_down() {
    if (speed_ + 1 == std::ssize(speeds_)) return false;
    if (has_found_any() && speeds_[speed_ + 1] / best_.terms.inter_bandwidth <= 0.49) return false;
    terms_.intra_bandwidth = terms_.inter_bandwidth = speeds_[++speed_];
    return true;
  }

  // One channel cannot drive much over 25 GB/s, or 50 on newer GPUs; such a channel is run twice.
  void halve_fast_channels() {
    Terms& terms = best_.terms;
    const int count = best_.size();
    const float limit = capability_ > 80 && count > 4 ? 50 : 25;
    if (terms.pattern == Pattern::kNvls || terms.intra_bandwidth < limit || count == range_.most) {
      return;
    }
    for (int copy = 0; copy < std::min(count, range_.most - count); ++copy) {
      best_.channels.push_back(Channel(best_.channels[copy]));
    }
    terms.intra_bandwidth /= 2;
    terms.inter_bandwidth /= 2;
  }

  // Keeps the other terms and at least as many channels, and raises the speed while steps last.
  void speed_up() {
    terms_ = best_.terms;
    range_.fewest = best_.size();
    start_below([&](float speed) { return speed > best_.terms.inter_bandwidth; });
    while (speed_ > 0 && raise_to(speeds_[--speed_])) {
      attempt();
      if (!outcome_.is_perfect && outcome_.steps_left == 0) return;
    }
  }

  // A ring has one speed. Otherwise one side rises while it keeps succeeding, to twice the other.
  bool raise_to(float speed) {
    float& intra = terms_.intra_bandwidth;
    float& inter = terms_.inter_bandwidth;
    if (terms_.pattern == Pattern::kRing) {
      intra = inter = speed;
    } else if (terms_.pattern == Pattern::kNvls && inter == best_.terms.inter_bandwidth &&
               inter < 2 * intra) {
      range_ = {best_.size(), best_.size()};
      inter = speed;
    } else if (intra == best_.terms.intra_bandwidth && intra < 2 * inter) {
      intra = speed;
    } else {
      return false;
    }
    return true;
  }

  const View& view_;
  Packer packer_;
  ChannelRange range_;
  const int capability_;
  const std::span<const float> speeds_;
  const Terms strictest_;
  PathType farthest_intra_ = PathType::kSys;
  PathType farthest_inter_ = PathType::kSys;

  Terms terms_;
  int speed_ = 0;
  int steps_in_all_ = kStepsInAll;
  Packer::Outcome outcome_{};
  Graph best_;
};

}  // namespace

Terms strictest_terms(const View& view, Pattern pattern) {
  Terms terms;
  terms.pattern = view.size() == 1 && pattern != Pattern::kRing ? Pattern::kTree : pattern;
  terms.same_channels = pattern != Pattern::kNvls;
  if (may_cross_nics(view, pattern, CrossNic::kFreely)) terms.cross_nic = CrossNic::kFreely;
  if (view.size() > 1) terms.intra_type = type_range(view.gpu_to_gpu, true).nearest;
  if (view.weighs_network()) terms.inter_type = type_range(view.gpu_to_port, false).nearest;
  return terms;
}

Graph fallback(const View& view, Terms terms) {
  Channel channel;
  channel.gpus.resize(view.size());
  std::iota(channel.gpus.begin(), channel.gpus.end(), 0);
  if (view.uses_network()) {
    const bool takes_own = view.rules().falls_back_to_own_nics;
    const int first = view.first_hosts_ports_by_dev().front();
    channel.entry = takes_own ? view.ports_of(0).front() : first;
    channel.exit = takes_own ? view.ports_of(view.size() - 1).front() : first;
  }
  terms.intra_bandwidth = terms.inter_bandwidth = 0.1F;
  terms.intra_type = terms.inter_type = PathType::kSys;
  return {.terms = terms, .channels = {channel}, .source = Graph::Source::kFallback};
}

Graph search(const View& view, Pattern pattern, ChannelRange range) {
  if (pattern == Pattern::kRing && range.most >= 2 && has_two_islands(view)) range.fewest = 2;
  return Search(view, pattern, range).run();
}

}  // namespace ringside::topology
