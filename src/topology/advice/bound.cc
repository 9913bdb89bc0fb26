#include "topology/advice/bound.h"

#include <algorithm>
#include <limits>

namespace ringside::topology {
namespace {

constexpr double kEndless = 1e12;
constexpr double kNothing = 1e-6;

// Maximum flow by shortest augmenting paths.
class FlowNetwork {
 public:
  explicit FlowNetwork(int vertices) : arcs_from_(vertices) {}

  // The indexes of an arc and its reverse differ only in the lowest bit.
  void add(int from, int to, double capacity) {
    arcs_from_[from].push_back(arcs_.size());
    arcs_.push_back({to, capacity});
    arcs_from_[to].push_back(arcs_.size());
    arcs_.push_back({from, 0});
  }

  // `is_near` receives the vertices on the source's side of the minimum cut.
  double max_flow(int source, int sink, std::vector<bool>& is_near) const {
    std::vector<Arc> left = arcs_;
    for (double flow = 0;;) {
      std::vector<int> came_by(arcs_from_.size());
      is_near.assign(arcs_from_.size(), false);
      is_near[source] = true;
      std::vector<int> queue = {source};
      for (std::size_t next = 0; next < queue.size() && !is_near[sink]; ++next) {
        for (const int arc : arcs_from_[queue[next]]) {
          if (left[arc].room < kNothing || is_near[left[arc].to]) continue;
          is_near[left[arc].to] = true;
          came_by[left[arc].to] = arc;
          queue.push_back(left[arc].to);
        }
      }
      if (!is_near[sink]) return flow;
      std::vector<int> way;
      for (int at = sink; at != source; at = left[came_by[at] ^ 1].to) way.push_back(came_by[at]);
      const double more =
          left[*std::ranges::min_element(way, {}, [&](int arc) { return left[arc].room; })].room;
      for (const int arc : way) {
        left[arc].room -= more;
        left[arc ^ 1].room += more;
      }
      flow += more;
    }
  }

 private:
  struct Arc {
    int to;
    double room;
  };
  std::vector<Arc> arcs_;
  Table<int> arcs_from_;
};

std::vector<int> links_within(const View& view, PathLimits limits) {
  std::vector<bool> is_used(view.hardware->links.size());
  const auto mark = [&](const Path& path, bool is_allowed) {
    for (const int link : path.links) is_used[link] = is_used[link] || is_allowed;
  };
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    for (const Path& path : view.gpu_to_gpu[gpu]) mark(path, path.type <= limits.intra);
    for (int port = 0; view.uses_network() && port < std::ssize(view.ports); ++port) {
      mark(view.gpu_to_port[gpu][port], view.gpu_to_port[gpu][port].type <= limits.inter);
      mark(view.port_to_gpu[port][gpu], view.entry_type(port, gpu) <= limits.inter);
    }
  }
  std::vector<int> links;
  for (std::size_t link = 0; link < is_used.size(); ++link) {
    if (is_used[link]) links.push_back(link);
  }
  return links;
}

}  // namespace

Bound capacity_bound(const View& view, PathLimits limits) {
  const Hardware& hardware = *view.hardware;
  const std::vector<int> links = links_within(view, limits);
  const int network = hardware.vertices.size();
  FlowNetwork flows(network + 1);
  for (const int index : links) {
    const Link& link = hardware.links[index];
    flows.add(link.from, link.to, link.bandwidth);
  }
  std::vector<int> terminals = view.gpus;
  if (view.uses_network()) {
    // The network comes first, so that the NICs are reported if they tie with another cut.
    terminals.insert(terminals.begin(), network);
    for (const int port : view.ports) {
      flows.add(port, network, kEndless);
      flows.add(network, port, kEndless);
    }
  }
  Bound bound{terminals.size() > 1 ? kEndless : 0, {}};
  // A cut that separates any two terminals separates two neighbours in this circular list.
  for (std::size_t index = 0; index < terminals.size() && terminals.size() > 1; ++index) {
    std::vector<bool> is_near;
    const double flow =
        flows.max_flow(terminals[index], terminals[(index + 1) % terminals.size()], is_near);
    if (flow > bound.bandwidth - kNothing) continue;
    bound.bandwidth = flow;
    bound.links = links;
    std::erase_if(bound.links, [&](int link) {
      return !is_near[hardware.links[link].from] || is_near[hardware.links[link].to];
    });
  }
  return bound;
}

Bounds capacity_bounds(const Cluster& cluster) {
  Bounds bounds;
  std::vector<Bound>& all = bounds.by_plan;
  for (const NodePlan& plan : cluster.plans) {
    // The library's search ends by allowing pairs of GPUs that talk through the network.
    all.push_back(capacity_bound(plan.view, {PathType::kNet, PathType::kSys}));
  }
  bounds.narrowest = std::ranges::min_element(all, {}, &Bound::bandwidth) - all.begin();
  bounds.bandwidth = all[bounds.narrowest].bandwidth;
  return bounds;
}

}  // namespace ringside::topology
