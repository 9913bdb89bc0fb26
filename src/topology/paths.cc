#include "topology/paths.h"

#include <algorithm>
#include <tuple>

namespace ringside::topology {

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
    : hardware_(hardware), rules_(rules), ways_(hardware.vertices.size()) {}

Path PathFinder::between(int from, int to) {
  if (ways_[to].empty()) ways_[to] = ways_to(to);
  const std::vector<Way>& ways = ways_[to];
  Path path;
  path.type = ways[from].type;
  path.bandwidth = ways[from].bandwidth;
  for (int link = ways[from].first_link; link >= 0;
       link = ways[hardware_.links[link].to].first_link) {
    path.links.push_back(link);
  }
  path.hops = path.links.size();
  if (rules_.separates_rank_from_device && path.hops > 0) {
    path.hops += is(from, Vertex::Kind::kGpu) + is(to, Vertex::Kind::kGpu);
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

// Spreads outwards from the target, so each link is met against the direction of its data.
std::vector<PathFinder::Way> PathFinder::ways_to(int target) const {
  std::vector<Way> ways(hardware_.vertices.size());
  ways[target] = {PathType::kLoc, kUnlimited, 0, -1};
  for (std::vector<int> frontier = {target}; !frontier.empty();) {
    std::vector<int> reached;
    for (const int vertex : frontier) {
      for (const int index : hardware_.vertices[vertex].links) {
        const Link& link = hardware_.links[index];
        if (!may_pass(link, ways[vertex])) continue;
        const Way way = extend(ways[vertex], link);
        if (!is_better(way, ways[link.to])) continue;
        ways[link.to] = way;
        if (std::ranges::find(reached, link.to) == reached.end()) reached.push_back(link.to);
      }
    }
    frontier = std::move(reached);
  }
  return ways;
}

// A GPU forwards data only if it is next to the target, and only from a GPU on its fabric.
bool PathFinder::may_pass(const Link& link, const Way& so_far) const {
  if (link.reverse < 0) return false;
  if (so_far.length == 0 || !is(link.from, Vertex::Kind::kGpu)) return true;
  return rules_.gpus_relay && so_far.length == 1 && link.kind == Link::Kind::kFabric &&
         is(link.to, Vertex::Kind::kGpu);
}

PathFinder::Way PathFinder::extend(const Way& so_far, const Link& link) const {
  const auto ends = [&](Vertex::Kind kind) { return is(link.from, kind) + is(link.to, kind); };
  PathType type = PathType::kLoc;
  switch (link.kind) {
    case Link::Kind::kFabric:
      type = so_far.type == PathType::kNvl && is(link.from, Vertex::Kind::kGpu) ? PathType::kNvb
                                                                                : PathType::kNvl;
      break;
    case Link::Kind::kPci:
    case Link::Kind::kSideways:
      type = ends(Vertex::Kind::kCpu) > 0       ? PathType::kPhb
             : ends(Vertex::Kind::kBridge) == 2 ? PathType::kPxb
                                                : PathType::kPix;
      break;
    case Link::Kind::kC2c: type = PathType::kC2c; break;
    case Link::Kind::kSocket: type = PathType::kSys; break;
    case Link::Kind::kPort: break;
  }
  return {std::max(so_far.type, type), std::min(so_far.bandwidth, link.bandwidth),
          so_far.length + 1, link.reverse};
}

bool PathFinder::is_better(const Way& way, const Way& known) const {
  if (rules_.prefers_nearest_path_type) {
    return std::tuple(way.type, -way.bandwidth, way.length) <
           std::tuple(known.type, -known.bandwidth, known.length);
  }
  return way.bandwidth > known.bandwidth && (known.bandwidth == 0 || way.length <= known.length);
}

}  // namespace ringside::topology
