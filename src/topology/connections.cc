#include "topology/connections.h"

#include <fmt/format.h>

#include <algorithm>

namespace ringside::topology {
namespace {

// A node's part of one channel.
class Segment {
 public:
  Segment(const Cluster& cluster, int node, Graph NodePlan::*member, int channel)
      : view_(&cluster.plans[cluster.nodes[node].plan].view),
        first_rank_(cluster.nodes[node].first_rank) {
    const Graph& graph = cluster.plans[cluster.nodes[node].plan].*member;
    const bool is_odd = node % 2 == 1;
    const bool swaps = is_odd && graph.terms.pattern == Pattern::kRing &&
                       graph.terms.cross_nic == CrossNic::kIfFaster &&
                       cluster.ring.channels % 2 == 0;
    pattern_ = graph.terms.pattern;
    own_ = &graph.channels[channel % graph.size()];
    run_ = swaps ? &graph.channels[channel ^ 1] : own_;
    is_reversed_ = is_odd && graph.reversed_on_odd_nodes;
  }

  int size() const { return view_->size(); }
  Pattern pattern() const { return pattern_; }

  // An odd node may take its GPU order from the other ring of a pair, but the NICs still come from
  // the channel's own entry in the graph.
  Edge::End at(int position) const {
    const int gpu = run_->gpus[is_reversed_ ? size() - 1 - position : position];
    return {first_rank_ + view_->gpu(gpu).rank, view_, gpu,
            gpu == own_->gpus.front() ? own_->entry : own_->exit};
  }

 private:
  const View* view_;
  int first_rank_;
  Pattern pattern_;
  const Channel* own_;
  const Channel* run_;
  bool is_reversed_;
};

Edge inside_node(const Edge::End& from, const Edge::End& to) {
  return {from, to, from.view->transport[from.gpu][to.gpu]};
}

struct Parent {
  int node = -1;
  bool is_of_first_child = false;
};

// Nodes in order form a binary tree whose leaves are the odd ones, under node 0. A node's height is
// its lowest set bit.
Parent parent_in_first_tree(int node, int count) {
  if (node == 0) return {};
  const int height = node & -node;
  const int below = node - height;
  const int above = below | (2 * height);
  const int parent = above < count ? above : below;
  return {parent, node < parent};
}

// The second tree is the first one mirrored, or shifted if the count is odd, so that the leaves of
// one are the inner nodes of the other.
Parent parent_in_second_tree(int node, int count) {
  const bool is_shifted = count % 2 == 1;
  Parent parent =
      parent_in_first_tree(is_shifted ? (node + count - 1) % count : count - 1 - node, count);
  if (parent.node >= 0) {
    parent.node = is_shifted ? (parent.node + 1) % count : count - 1 - parent.node;
  }
  return parent;
}

int position_serving_child(Pattern pattern, bool is_first_child) {
  return pattern == Pattern::kSplitTree || (pattern == Pattern::kBalancedTree && is_first_child)
             ? 1
             : 0;
}

// Where the channels are not duplicated, the second half of them takes the second tree.
bool takes_second_tree(const Cluster& cluster, int place) {
  const int rings = cluster.ring.channels;
  const bool has_no_duplicates = cluster.rules().skips_duplicating_large_graphs &&
                                 std::ssize(cluster.channels) <= rings && rings > 16;
  return place >= (has_no_duplicates ? rings / 2 : rings);
}

}  // namespace

std::vector<Edge> ring_edges(const Cluster& cluster, int channel) {
  const int index = cluster.channels[channel] % cluster.ring.channels;
  const int count = cluster.node_count();
  std::vector<Edge> edges;
  edges.reserve(cluster.ranks());
  for (int node = 0; node < count; ++node) {
    const Segment segment(cluster, node, &NodePlan::ring, index);
    for (int position = 1; position < segment.size(); ++position) {
      edges.push_back(inside_node(segment.at(position - 1), segment.at(position)));
    }
    const Edge::End last = segment.at(segment.size() - 1);
    const Edge::End next = Segment(cluster, (node + 1) % count, &NodePlan::ring, index).at(0);
    edges.push_back(count == 1 ? inside_node(last, next) : Edge{last, next, Transport::kNet});
  }
  const auto is_first = [](const Edge& edge) { return edge.from.rank == 0; };
  std::rotate(edges.begin(), std::ranges::find_if(edges, is_first), edges.end());
  return edges;
}

std::vector<Edge> tree_edges(const Cluster& cluster, int channel) {
  const int index = cluster.channels[channel] % cluster.ring.channels;
  const auto parent_of = takes_second_tree(cluster, cluster.channels[channel])
                             ? parent_in_second_tree
                             : parent_in_first_tree;
  std::vector<Edge> edges;
  edges.reserve(cluster.ranks());
  for (int node = 0; node < cluster.node_count(); ++node) {
    const Segment segment(cluster, node, &NodePlan::tree, index);
    for (int position = 1; position < segment.size(); ++position) {
      edges.push_back(inside_node(segment.at(position), segment.at(position - 1)));
    }
    const Parent parent = parent_of(node, cluster.node_count());
    if (parent.node < 0) continue;
    const Segment above(cluster, parent.node, &NodePlan::tree, index);
    const int position = position_serving_child(above.pattern(), parent.is_of_first_child);
    edges.push_back(
        {segment.at(0), above.at(std::min(position, above.size() - 1)), Transport::kNet});
  }
  return edges;
}

std::string describe(const Edge& edge) {
  if (edge.transport != Transport::kNet) return edge.transport == Transport::kP2p ? "P2P" : "SHM";
  const auto side = [](const Edge::End& end, bool is_sending) {
    const View& view = *end.view;
    if (view.ports.empty()) return std::string("?");
    const int port = end.port >= 0 ? end.port : view.ports_of(end.gpu).front();
    const int relay = is_sending ? view.gpu_to_port[end.gpu][port].relay : -1;
    return fmt::format(
        "{}{}{}", view.port(port).dev,
        view.gpu_direct(end.gpu, port, is_sending) == GpuDirect::kOn ? "g" : "",
        relay < 0 ? ""
                  : fmt::format("@{}", end.rank - view.gpu(end.gpu).rank + view.gpu(relay).rank));
  };
  return fmt::format("NET:{}>{}", side(edge.from, true), side(edge.to, false));
}

}  // namespace ringside::topology
