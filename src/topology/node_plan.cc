#include "topology/node_plan.h"

#include <numeric>
#include <stdexcept>

#include "topology/rccl/listed_rings.h"
#include "topology/rccl/quirks.h"
#include "topology/search/balancer.h"
#include "topology/search/graph_file.h"
#include "topology/search/search.h"

namespace ringside::topology {
namespace {

constexpr int kMaxNvlsHeads = 32;

// Ringside does not have the ring orders of RCCL's table, so it lays as many rings of its own, on
// the nearest paths that allow them.
std::vector<Channel> spread_rings(const View& view, int count) {
  const Demands demands(view);
  for (const PathLimits limits : path_limits_of(view)) {
    Balancer balancer(view, demands, limits, NicPairing::kAnyNics);
    int laid = 0;
    while (laid < count && balancer.add()) ++laid;
    if (laid < count) continue;
    balancer.rebalance(count);
    return balancer.channels();
  }
  return {};
}

// RCCL checks no link of a ring from its table or from NCCL_RINGS. It rates each channel at an
// equal share of a GPU's total bandwidth.
Graph listed_graph(const View& view, Pattern pattern, const std::vector<Channel>& channels,
                   int shares, Graph::Source source) {
  Graph graph{.terms = strictest_terms(view, pattern), .channels = channels, .source = source};
  graph.terms.intra_bandwidth = graph.terms.inter_bandwidth = view.gpu_bandwidth / shares;
  graph.reversed_on_odd_nodes =
      pattern == Pattern::kRing && view.context->settings.reverse_odd_nodes;
  if (pattern == Pattern::kRing || !view.uses_network() || view.size() == 1) return graph;
  for (int index = 0; index < graph.size(); ++index) {
    Channel& channel = graph.channels[index];
    const std::vector<int> ports = view.ports_of(channel.gpus[1]);
    channel.exit = ports[index % ports.size()];
  }
  return graph;
}

class Planner {
 public:
  explicit Planner(NodePlan& plan)
      : plan_(plan), view_(plan.view), settings_(view_.context->settings) {}

  void plan() {
    const std::optional<Graph> given_ring = from_file(Pattern::kRing);
    const std::optional<Graph> given_tree = from_file(Pattern::kBalancedTree);
    if (view_.rules().is_rccl() && !(given_ring && given_tree)) consult_lists();

    plan_.ring = given_ring ? *given_ring : make(Pattern::kRing, ring_range());
    plan_.tree = given_tree ? *given_tree : make(Pattern::kBalancedTree, tree_range());
    if (settings_.nvls && view_.has_switch() && view_.size() > 1 &&
        view_.lowest_capability() >= 90) {
      const std::optional<Graph> given = from_file(Pattern::kNvls);
      // Within one node, every GPU has to be a head.
      const int heads = std::min(kMaxNvlsHeads, view_.size());
      plan_.nvls =
          given ? *given : search(view_, Pattern::kNvls, {view_.uses_network() ? 1 : heads, heads});
    }
  }

 private:
  std::optional<Graph> from_file(Pattern pattern) const {
    if (settings_.graph_file.empty()) return std::nullopt;
    try {
      return read_graph_file(settings_.graph_file, view_, pattern);
    } catch (const std::runtime_error& error) {
      // The user may have forgotten that it is set.
      throw std::runtime_error(std::string("NCCL_GRAPH_FILE: ") + error.what());
    }
  }

  bool recognises_machines() const {
    return view_.rules().is_rccl() && settings_.recognise_machines && settings_.rings.empty();
  }

  void consult_lists() {
    const rccl::ListedRings rings = rccl::parse_rings(settings_.rings, view_);
    listed_ = rings.usable;
    plan_.dropped_rings = rings.faults;
    if (recognises_machines()) plan_.known = rccl::recognise(view_);
    if (plan_.known) listed_ = spread_rings(view_, plan_.known->channels);
  }

  Graph make(Pattern pattern, ChannelRange range) const {
    // With no usable ring, RCCL divides by zero, and no search can beat the speed that results.
    if (listed_.empty() && !settings_.rings.empty()) {
      return fallback(view_, strictest_terms(view_, pattern));
    }
    if (listed_.empty()) return search(view_, pattern, range);
    return plan_.known
               ? listed_graph(view_, pattern, listed_, plan_.known->shares, Graph::Source::kTable)
               : listed_graph(view_, pattern, listed_, listed_.size(), Graph::Source::kUser);
  }

  // Each channel is duplicated later, so a graph may have only half of the limit.
  ChannelRange ring_range() const {
    const bool is_capped = recognises_machines() && rccl::searches_only_two_rings(view_);
    return {1, is_capped ? 2 : view_.rules().max_channels / 2};
  }

  ChannelRange tree_range() const {
    const bool may_have_fewer = rccl::follows_topo_expl(view_) && !view_.ports.empty();
    return {may_have_fewer ? 1 : plan_.ring.size(), plan_.ring.size()};
  }

  NodePlan& plan_;
  const View& view_;
  const Settings& settings_;
  std::vector<Channel> listed_;
};

}  // namespace

NodePlan plan_node(View view) {
  NodePlan plan;
  plan.view = std::move(view);
  Planner(plan).plan();
  return plan;
}

}  // namespace ringside::topology
