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

// Bandwidths within this ratio count as equal.
constexpr double kMargin = 1.005;
// The model overrates paths through CPUs, so farther paths are tried only below this share of the
// bound, and taken only for this gain.
constexpr double kEnoughOfBound = 0.85;
constexpr double kWorthFartherPaths = 1.05;
// A smaller gain is not worth replacing the library's well-tested graphs.
constexpr double kWorthAFile = 1.05;
// These counts are for eight GPUs. Larger nodes get fewer rounds, since each takes longer.
constexpr int kRoundsPerNewRing = 8;
constexpr int kRoundsToPolish = 300;
constexpr std::size_t kCountsPolished = 8;

struct Rings {
  std::vector<Channel> channels;
  double bandwidth = 0;
  NicPairing pairing = NicPairing::kSameNic;
};

// A channel is one thread block, which limits its GB/s. These are the highest rates that the
// libraries themselves give a channel.
double max_per_channel(const View& view) {
  if (view.rules().is_rccl() && rccl::is_mi3xx(view)) return view.uses_network() ? 6 : 12;
  return view.lowest_capability() > 80 ? 50 : 25;
}

int max_channels(const View& view) {
  // NCCL 2.28 rejects a graph file with more XML elements, and the file holds two graphs.
  constexpr int kMaxElements = 4096;
  return std::min(view.rules().max_channels / 2, (kMaxElements - 3) / (2 * (view.size() + 3)));
}

std::vector<NicPairing> pairings_to_try(const View& view) {
  if (!view.uses_network() || view.ports.size() == 1 || view.size() == 1) {
    return {NicPairing::kSameNic};
  }
  switch (view.context->settings.cross_nic) {
    case CrossNic::kNever: return {NicPairing::kSameNic};
    case CrossNic::kFreely: return {NicPairing::kSameNic, NicPairing::kAnyNics};
    case CrossNic::kIfFaster: break;
  }
  return {NicPairing::kSameNic, NicPairing::kMirrored};
}

class NodeOptimizer {
 public:
  explicit NodeOptimizer(const View& view)
      : view_(view), demands_(view), bound_(capacity_bound(view).bandwidth) {}

  double bound() const { return bound_; }

  Rings best() const {
    return on_nearest_paths(kEnoughOfBound * bound_, [&](PathLimits limits, double bound_within) {
      Rings best;
      for (const NicPairing pairing : pairings_to_try(view_)) {
        if (best.bandwidth * kMargin >= bound_within) break;
        const Rings rings = best_count(limits, pairing, bound_within);
        if (rings.bandwidth > best.bandwidth * kMargin) best = rings;
      }
      return best;
    });
  }

  // Lays as many rings as `model` has. With `on_its_rails`, they use NICs of the same names.
  Rings like(const Rings& model, const View& models_view, bool on_its_rails) const {
    const auto same_port = [&](int port) {
      for (int own = 0; on_its_rails && port >= 0 && own < std::ssize(view_.ports); ++own) {
        if (view_.port(own).name == models_view.port(port).name) return own;
      }
      return -1;
    };
    return on_nearest_paths(
        model.bandwidth / kMargin, [&](PathLimits limits, double /*bound_within*/) {
          Balancer balancer(view_, demands_, limits, model.pairing);
          const std::size_t stride = model.pairing == NicPairing::kMirrored ? 2 : 1;
          for (std::size_t index = 0; index < model.channels.size(); index += stride) {
            const Channel& channel = model.channels[index];
            if (!balancer.add(same_port(channel.entry), same_port(channel.exit))) return Rings{};
          }
          return polished(balancer, model.pairing, model.bandwidth);
        });
  }

 private:
  template <class Lay>
  Rings on_nearest_paths(double enough, Lay lay) const {
    Rings best;
    for (const PathLimits limits : path_limits_of(view_)) {
      const double needed = best.bandwidth * kWorthFartherPaths;
      const double bound_within = capacity_bound(view_, limits).bandwidth;
      if (bound_within <= needed) continue;
      if (const Rings rings = lay(limits, bound_within); rings.bandwidth > needed) best = rings;
      if (best.bandwidth >= enough) break;
    }
    return best;
  }

  int scaled(int rounds) const { return rounds / std::max(1, view_.size() * view_.size() / 128); }

  Rings polished(Balancer balancer, NicPairing pairing, double enough) const {
    Rings best{balancer.channels(), balancer.bandwidth(), pairing};
    for (int round = 0; round < scaled(kRoundsToPolish) && best.bandwidth * kMargin < enough;
         ++round) {
      balancer.rebalance(1);
      if (balancer.bandwidth() > best.bandwidth) {
        best = {balancer.channels(), balancer.bandwidth(), pairing};
      }
    }
    return best;
  }

  // Only some channel counts divide the links evenly, so every count gets a quick search, and the
  // most promising get a longer one.
  Rings best_count(PathLimits limits, NicPairing pairing, double bound_within) const {
    std::list<Balancer> layouts;
    Balancer growing(view_, demands_, limits, pairing);
    while (growing.add() && std::ssize(growing.channels()) <= max_channels(view_)) {
      growing.rebalance(scaled(kRoundsPerNewRing));
      layouts.push_back(growing);
    }
    const double per_channel = max_per_channel(view_);
    const auto usable = [&](double bandwidth, std::size_t channels) {
      return std::min(bandwidth, channels * per_channel);
    };
    // The limit per channel counts only if the most channels allowed could come near the bound.
    const bool is_limited = max_channels(view_) * per_channel >= bound_within * kEnoughOfBound;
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
      if (++tried > kCountsPolished || best_worth * kMargin >= bound_within) break;
      const Rings rings = polished(layout, pairing, bound_within);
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
  // The speed is rounded down to the four digits that a graph file keeps.
  const double speed = 1 / peak_utilisation(view, graph);
  const double unit = std::pow(10, std::floor(std::log10(speed)) - 3);
  terms.intra_bandwidth = terms.inter_bandwidth = std::floor(speed / unit + 1e-6) * unit;
  return graph;
}

// The library needs a tree for each ring, or it cuts the rings to as many as it finds trees.
void adopt(const Rings& rings, NodePlan& plan) {
  plan.ring = rated(plan.view, Pattern::kRing, rings.channels);
  plan.ring.terms.cross_nic = rings.pairing == NicPairing::kMirrored  ? CrossNic::kIfFaster
                              : rings.pairing == NicPairing::kAnyNics ? CrossNic::kFreely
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

// The node with the lowest bound limits the job, so it picks the number of rings and their NICs.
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
    if (plan.view.size() <= kMaxGpusToOptimize) continue;
    throw std::runtime_error(fmt::format(
        "--optimize takes at most {} GPUs to a node or NVLink domain", kMaxGpusToOptimize));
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
