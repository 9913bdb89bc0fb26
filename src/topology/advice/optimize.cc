#include "topology/advice/optimize.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <numeric>
#include <stdexcept>

#include "topology/advice/bound.h"
#include "topology/connections.h"
#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

// Figures that differ by less than this are the same.
constexpr double kMargin = 1.005;
// The model flatters paths through CPUs, so farther paths are tried only below this share of the
// bound, and taken only for this gain.
constexpr double kEnoughOfBound = 0.85;
constexpr double kWorthFartherPaths = 1.05;
// Nor is a smaller gain over the library worth leaving its tested graphs.
constexpr double kWorthAFile = 1.05;
// For eight GPUs. A round takes longer with more, so there are fewer.
constexpr int kRoundsPerNewRing = 8;
constexpr int kRoundsToPolish = 300;
constexpr std::size_t kCountsPolished = 8;

struct Rings {
  std::vector<Channel> channels;
  double bandwidth = 0;
  Ends ends = Ends::kSameNic;
};

// A channel is a block of GPU threads, and moves only so much. These are the most that the
// libraries give one themselves.
double most_per_channel(const View& view) {
  if (view.rules().is_rccl() && rccl::is_mi3xx(view)) return view.uses_network() ? 6 : 12;
  return view.lowest_capability() > 80 ? 50 : 25;
}

int most_channels(const View& view) {
  // NCCL 2.28 reads no graph file of more elements; it has two graphs.
  constexpr int kMostElements = 4096;
  return std::min(view.rules().most_channels / 2, (kMostElements - 3) / (2 * (view.size() + 3)));
}

std::vector<Ends> ends_to_try(const View& view) {
  if (!view.uses_network() || view.ports.size() == 1 || view.size() == 1) return {Ends::kSameNic};
  switch (view.context->settings.cross_nic) {
    case CrossNic::kNever: return {Ends::kSameNic};
    case CrossNic::kFreely: return {Ends::kSameNic, Ends::kAnyNics};
    case CrossNic::kIfFaster: break;
  }
  return {Ends::kSameNic, Ends::kMirrored};
}

class NodeOptimizer {
 public:
  explicit NodeOptimizer(const View& view)
      : view_(view), demands_(view), bound_(capacity_bound(view).bandwidth) {}

  double bound() const { return bound_; }

  Rings best() const {
    return on_nearest_paths(kEnoughOfBound * bound_, [&](Reach reach, double reach_bound) {
      Rings best;
      for (const Ends ends : ends_to_try(view_)) {
        if (best.bandwidth * kMargin >= reach_bound) break;
        const Rings rings = best_count(reach, ends, reach_bound);
        if (rings.bandwidth > best.bandwidth * kMargin) best = rings;
      }
      return best;
    });
  }

  // As many rings as another node's, and if `on_its_rails`, by the NICs of the same names.
  Rings like(const Rings& model, const View& models_view, bool on_its_rails) const {
    const auto same_port = [&](int port) {
      for (int own = 0; on_its_rails && port >= 0 && own < std::ssize(view_.ports); ++own) {
        if (view_.port(own).name == models_view.port(port).name) return own;
      }
      return -1;
    };
    return on_nearest_paths(model.bandwidth / kMargin, [&](Reach reach, double /*reach_bound*/) {
      Balancer balancer(view_, demands_, reach, model.ends);
      const std::size_t stride = model.ends == Ends::kMirrored ? 2 : 1;
      for (std::size_t index = 0; index < model.channels.size(); index += stride) {
        const Channel& channel = model.channels[index];
        if (!balancer.add(same_port(channel.entry), same_port(channel.exit))) return Rings{};
      }
      return polished(balancer, model.ends, model.bandwidth);
    });
  }

 private:
  template <class Lay>
  Rings on_nearest_paths(double enough, Lay lay) const {
    Rings best;
    for (const Reach reach : reaches_of(view_)) {
      const double needed = best.bandwidth * kWorthFartherPaths;
      const double reach_bound = capacity_bound(view_, reach).bandwidth;
      if (reach_bound <= needed) continue;
      if (const Rings rings = lay(reach, reach_bound); rings.bandwidth > needed) best = rings;
      if (best.bandwidth >= enough) break;
    }
    return best;
  }

  int scaled(int rounds) const { return rounds / std::max(1, view_.size() * view_.size() / 128); }

  Rings polished(Balancer balancer, Ends ends, double enough) const {
    Rings best{balancer.channels(), balancer.bandwidth(), ends};
    for (int round = 0; round < scaled(kRoundsToPolish) && best.bandwidth * kMargin < enough;
         ++round) {
      balancer.rebalance(1);
      if (balancer.bandwidth() > best.bandwidth) {
        best = {balancer.channels(), balancer.bandwidth(), ends};
      }
    }
    return best;
  }

  // Only some counts of equal channels divide the links evenly, so every count is tried, roughly,
  // and the most promising with care.
  Rings best_count(Reach reach, Ends ends, double reach_bound) const {
    std::list<Balancer> layouts;
    Balancer growing(view_, demands_, reach, ends);
    while (growing.add() && std::ssize(growing.channels()) <= most_channels(view_)) {
      growing.rebalance(scaled(kRoundsPerNewRing));
      layouts.push_back(growing);
    }
    const double per_channel = most_per_channel(view_);
    const auto usable = [&](double bandwidth, std::size_t channels) {
      return std::min(bandwidth, channels * per_channel);
    };
    // The channel limit ranks layouts only while enough channels can be had at all.
    const bool is_limited = most_channels(view_) * per_channel >= reach_bound * kEnoughOfBound;
    const auto worth = [&](double bandwidth, std::size_t channels) {
      return is_limited ? usable(bandwidth, channels) : bandwidth;
    };
    layouts.sort([&](const Balancer& a, const Balancer& b) {
      return worth(a.bandwidth(), a.channels().size()) >
             worth(b.bandwidth(), b.channels().size()) + 1e-6;
    });
    Rings best;
    std::size_t tried = 0;
    for (const Balancer& layout : layouts) {
      const double best_worth = worth(best.bandwidth, best.channels.size());
      if (++tried > kCountsPolished || best_worth * kMargin >= reach_bound) break;
      const Rings rings = polished(layout, ends, reach_bound);
      if (worth(rings.bandwidth, rings.channels.size()) > best_worth * kMargin) best = rings;
    }
    return best;
  }

  const View& view_;
  const Demands demands_;
  const double bound_;
};

// Gives a graph the types of its farthest paths, and the highest speed at which it fits.
Graph rated(const View& view, Pattern pattern, const std::vector<Channel>& channels) {
  Graph graph{.terms = {.pattern = pattern, .intra_bandwidth = 1, .inter_bandwidth = 1},
              .channels = channels,
              .source = Graph::Source::kOptimizer};
  Terms& terms = graph.terms;
  for (const Channel& channel : channels) {
    const std::vector<int>& gpus = channel.gpus;
    const bool is_loop = pattern == Pattern::kRing && !view.uses_network();
    for (std::size_t at = 0; at + (is_loop ? 0 : 1) < gpus.size(); ++at) {
      terms.intra_type =
          std::max(terms.intra_type, view.gpu_to_gpu[gpus[at]][gpus[(at + 1) % gpus.size()]].type);
    }
    terms.same_channels = terms.same_channels && gpus == channels.front().gpus;
    if (!view.uses_network()) continue;
    const int sender = pattern == Pattern::kRing ? gpus.back() : gpus.front();
    terms.inter_type = std::max({terms.inter_type, view.entry_type(channel.entry, gpus.front()),
                                 view.gpu_to_port[sender][channel.exit].type});
    graph.nic_latency = std::max<float>(graph.nic_latency, view.port(channel.entry).latency);
  }
  // Rounded down to four digits, which a file keeps.
  const double speed = 1 / peak_utilisation(view, graph);
  const double unit = std::pow(10, std::floor(std::log10(speed)) - 3);
  terms.intra_bandwidth = terms.inter_bandwidth = std::floor(speed / unit + 1e-6) * unit;
  return graph;
}

// The library needs a tree for each ring, or it cuts the rings to as many as it finds trees.
void adopt(const Rings& rings, NodePlan& plan) {
  plan.ring = rated(plan.view, Pattern::kRing, rings.channels);
  plan.ring.terms.cross_nic = rings.ends == Ends::kMirrored  ? CrossNic::kIfFaster
                              : rings.ends == Ends::kAnyNics ? CrossNic::kFreely
                                                             : CrossNic::kNever;
  std::vector<Channel> chains = rings.channels;
  for (Channel& chain : chains) chain.exit = chain.entry;
  const bool is_plain = plan.view.uses_network() || plan.view.size() == 1;
  plan.tree = rated(plan.view, is_plain ? Pattern::kTree : Pattern::kBalancedTree, chains);
  // With a graph file, RCCL does not look the machine up.
  plan.known.reset();
}

bool respects_capacity(const NodePlan& plan) {
  return plan.ring.source != Graph::Source::kTable && !plan.ring.reversed_on_odd_nodes &&
         peak_utilisation(plan.view, plan.ring) <= 1.0001;
}

bool keeps_rails(const Cluster& cluster) {
  for (int channel = 0; channel < std::min<int>(cluster.ring.channels, cluster.channels.size());
       ++channel) {
    for (const Edge& edge : ring_edges(cluster, channel)) {
      if (edge.transport == Transport::kNet && edge.from.port >= 0 &&
          edge.from.view->port(edge.from.port).name != edge.to.view->port(edge.to.port).name) {
        return false;
      }
    }
  }
  return true;
}

// The narrowest node sets the pace, so it picks the number of rings and their NICs.
Cluster with_our_rings(Cluster cluster) {
  std::vector<NodeOptimizer> optimizers;
  optimizers.reserve(cluster.plans.size());
  for (const NodePlan& plan : cluster.plans) optimizers.emplace_back(plan.view);
  const std::size_t narrowest =
      std::ranges::min_element(optimizers, {}, &NodeOptimizer::bound) - optimizers.begin();
  const Rings model = optimizers[narrowest].best();
  for (std::size_t index = 0; index < optimizers.size(); ++index) {
    NodePlan& plan = cluster.plans[index];
    Rings rings = model;
    if (index != narrowest && !model.channels.empty()) {
      const View& models_view = cluster.plans[narrowest].view;
      rings = optimizers[index].like(model, models_view, true);
      if (rings.bandwidth * kWorthFartherPaths < model.bandwidth &&
          cluster.context->settings.cross_nic != CrossNic::kNever) {
        const Rings free = optimizers[index].like(model, models_view, false);
        if (free.bandwidth > rings.bandwidth * kWorthFartherPaths) rings = free;
      }
    }
    if (rings.channels.empty()) return {};
    adopt(rings, plan);
  }
  agree(cluster);
  return cluster;
}

}  // namespace

Optimized optimize(const Cluster& cluster) {
  if (cluster.ranks() == 1) throw std::runtime_error("a job of one GPU has no rings to optimize");
  for (const NodePlan& plan : cluster.plans) {
    if (plan.view.size() <= kMostGpusToOptimize) continue;
    throw std::runtime_error(fmt::format(
        "--optimize takes at most {} GPUs to a node or NVLink domain", kMostGpusToOptimize));
  }
  Optimized result{with_our_rings(cluster), true};
  const bool is_library_sound = std::ranges::all_of(cluster.plans, respects_capacity);
  if (is_library_sound &&
      result.cluster.ring.bandwidth() <= cluster.ring.bandwidth() * kWorthAFile) {
    result = {cluster, false};
  }
  if (result.cluster.plans.empty()) {
    throw std::runtime_error("no ring through all GPUs of a node was found");
  }
  result.keeps_rails = keeps_rails(result.cluster);
  return result;
}

}  // namespace ringside::topology
