#include "topology/paths.h"

#include <algorithm>
#include <climits>
#include <tuple>
#include <utility>

namespace ringside::topology {
namespace {

// Bellman-Ford: gives each vertex the label of least `cost` that `extend` can carry to it from
// `root`, and the first found among equals. Dijkstra's algorithm would not do, since a path that
// loses at one vertex can win at the next: a farther type stops counting once both cross a CPU.
template <class Label, class Extend, class Cost>
std::vector<Label> best_labels(const Hardware& hardware, int root, Label at_root, Extend extend,
                               Cost cost) {
  std::vector<Label> labels(hardware.vertices.size());
  labels[root] = at_root;
  std::vector<int> last_round(labels.size());
  std::vector<std::pair<int, int>> queue = {{root, 0}};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const auto [vertex, round] = queue[next];
    for (const int index : hardware.vertices[vertex].links) {
      const Link& link = hardware.links[index];
      const Label label = extend(labels[vertex], link);
      if (cost(label) >= cost(labels[link.to])) continue;
      labels[link.to] = label;
      if (std::exchange(last_round[link.to], round + 1) <= round) {
        queue.emplace_back(link.to, round + 1);
      }
    }
  }
  return labels;
}

// The nearest type that a path over this link can have.
PathType type_over(const Hardware& hardware, const Link& link) {
  const Vertex::Kind a = hardware.vertices[link.from].kind;
  const Vertex::Kind b = hardware.vertices[link.to].kind;
  switch (link.kind) {
    case Link::Kind::kPort: return PathType::kLoc;
    case Link::Kind::kFabric: return PathType::kNvl;
    case Link::Kind::kC2c: return PathType::kC2c;
    case Link::Kind::kSocket: return PathType::kSys;
    default: break;
  }
  if (a == Vertex::Kind::kCpu || b == Vertex::Kind::kCpu) return PathType::kPhb;
  return a == Vertex::Kind::kBridge && b == Vertex::Kind::kBridge ? PathType::kPxb : PathType::kPix;
}

}  // namespace

Path join(const Path& first, const Path& second) {
  const auto [near, far] = std::minmax(first.type, second.type);
  Path whole = first;
  whole.type = near == PathType::kC2c && far == PathType::kPhb ? PathType::kP2c : far;
  whole.bandwidth = std::min(first.bandwidth, second.bandwidth);
  whole.hops += second.hops;
  whole.links.insert(whole.links.end(), second.links.begin(), second.links.end());
  return whole;
}

PathFinder::PathFinder(const Hardware& hardware, const Rules& rules)
    : hardware_(hardware), rules_(rules), labels_(hardware.vertices.size()) {}

Path PathFinder::between(int from, int to) {
  std::vector<Label>& labels = labels_[to];
  if (labels.empty()) labels = labels_for(to);
  Path path{.type = labels[from].type, .bandwidth = labels[from].bandwidth, .links = {}};
  for (int at = from; labels[at].first_link >= 0; at = hardware_.links[path.links.back()].to) {
    path.links.push_back(labels[at].first_link);
  }
  path.hops = path.links.size();
  if (rules_.separates_rank_from_device && path.hops > 0) {
    path.hops += hardware_.is_gpu(from) + hardware_.is_gpu(to);
  }
  return path;
}

int PathFinder::cpu_of(int gpu) {
  const auto distance = [&](int cpu) {
    if (hardware_.host(cpu) != hardware_.host(gpu)) return std::tuple(1.F, PathType::kDis, 0);
    const Path path = between(gpu, cpu);
    return rules_.prefers_nearest_path_type ? std::tuple(-path.bandwidth, path.type, path.hops)
                                            : std::tuple(0.F, PathType::kLoc, path.hops);
  };
  return *std::ranges::min_element(hardware_.cpus, {}, distance);
}

std::vector<PathFinder::Label> PathFinder::labels_for(int target) const {
  // Paths grow away from the target, so data takes the reverse of each link that is added.
  const auto extend = [&](const Label& rest, const Link& link) -> Label {
    const bool passes_gpu = rest.hops > 0 && hardware_.is_gpu(link.from);
    const bool is_nvb = passes_gpu && rules_.has_nvb && rest.hops == 1 &&
                        link.kind == Link::Kind::kFabric && hardware_.is_gpu(link.to);
    if (link.reverse < 0 || (passes_gpu && !is_nvb)) return {};
    return {std::max(rest.type, is_nvb ? rules_.nvb_type : type_over(hardware_, link)),
            std::min(rest.bandwidth, link.bandwidth), rest.hops + 1, link.reverse};
  };
  const auto nearest_then_widest = [](const Label& label) {
    return std::tuple(label.type, -label.bandwidth, label.hops);
  };
  const auto shortest_then_widest = [](const Label& label) {
    return std::pair(label.bandwidth > 0 ? label.hops : INT_MAX, -label.bandwidth);
  };
  const Label local{PathType::kLoc, kUnlimited};
  return rules_.prefers_nearest_path_type
             ? best_labels(hardware_, target, local, extend, nearest_then_widest)
             : best_labels(hardware_, target, local, extend, shortest_then_widest);
}

}  // namespace ringside::topology
