#pragma once

#include <algorithm>
#include <vector>

namespace ringside {

// The strongly connected components of a graph, each before those it has edges to. `edges[node]` is
// a range of things with a member `to`. This is Tarjan's algorithm, without recursion, because a
// pipeline can be as deep as the job is large.
template <class Edges>
std::vector<std::vector<int>> strong_components(const Edges& edges) {
  constexpr int kUnvisited = -1;
  const int count = static_cast<int>(edges.size());
  std::vector<int> order(count, kUnvisited);
  std::vector<int> lowest(count);
  std::vector<bool> assigned(count);
  std::vector<int> unassigned;
  std::vector<std::pair<int, std::size_t>> path;
  std::vector<std::vector<int>> components;
  int visited = 0;
  const auto enter = [&](int node) {
    order[node] = lowest[node] = visited++;
    unassigned.push_back(node);
    path.emplace_back(node, 0);
  };
  for (int start = 0; start < count; ++start) {
    if (order[start] == kUnvisited) enter(start);
    while (!path.empty()) {
      const int node = path.back().first;
      if (path.back().second < edges[node].size()) {
        const int next = edges[node][path.back().second++].to;
        if (order[next] == kUnvisited) {
          enter(next);
        } else if (!assigned[next]) {
          lowest[node] = std::min(lowest[node], order[next]);
        }
        continue;
      }
      path.pop_back();
      if (!path.empty()) {
        lowest[path.back().first] = std::min(lowest[path.back().first], lowest[node]);
      }
      if (lowest[node] != order[node]) continue;
      std::vector<int>& component = components.emplace_back();
      while (!assigned[node]) {
        component.push_back(unassigned.back());
        assigned[unassigned.back()] = true;
        unassigned.pop_back();
      }
    }
  }
  std::reverse(components.begin(), components.end());
  return components;
}

}  // namespace ringside
