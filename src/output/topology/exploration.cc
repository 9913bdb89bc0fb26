#include "output/topology/exploration.h"

#include <fmt/format.h>

#include <algorithm>

namespace ringside::topology {

std::vector<std::uint64_t> usual_sizes() {
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t bytes = 8; bytes <= std::uint64_t{8} << 30; bytes *= 2) sizes.push_back(bytes);
  return sizes;
}

Exploration describe_machines(const Request& request, int shown_host) {
  Exploration found;
  std::vector<int> hosts(request.machines.size());
  for (int host = 0; host < std::ssize(request.machine_of_host); ++host) {
    const int kind = request.machine_of_host[host];
    ++hosts[kind];
    if (host < shown_host) found.first_rank += gpus_of(request.machines[kind]).size();
  }
  found.machine = request.machines[request.machine_of_host[shown_host]];
  const bool is_mixed = std::ssize(hosts) - std::ranges::count(hosts, 0) > 1;
  std::vector<std::string> kinds;
  for (std::size_t kind = 0; kind < hosts.size(); ++kind) {
    const Machine& machine = request.machines[kind];
    if (hosts[kind] == 0) continue;
    kinds.push_back(hosts[kind] > 1 ? fmt::format("{} x {}", hosts[kind], machine.name)
                                    : machine.name);
    for (Observation observation : inspect(machine)) {
      if (is_mixed) {
        observation.summary = fmt::format("on {}, {}", machine.name, observation.summary);
      }
      found.observations.push_back(observation);
    }
  }
  found.title = describe_names(kinds);
  return found;
}

const Node& node_of(const Cluster& cluster, int rank) {
  return *std::ranges::find_if(cluster.nodes, [&](const Node& node) {
    const View& view = cluster.plans[node.plan].view;
    return std::ranges::any_of(
        view.gpus, [&](int gpu) { return node.first_rank + view.hardware->gpu(gpu).rank == rank; });
  });
}

std::vector<int> ranks_of_plan(const Cluster& cluster, int plan) {
  const View& view = cluster.plans[plan].view;
  std::vector<int> ranks;
  for (const Node& node : cluster.nodes) {
    for (int gpu = 0; node.plan == plan && gpu < view.size(); ++gpu) {
      ranks.push_back(node.first_rank + view.gpu(gpu).rank);
    }
  }
  std::ranges::sort(ranks);
  return ranks;
}

std::string_view name_of(Graph::Source source) {
  constexpr std::array<std::string_view, 5> kNames = {"search", "fallback", "table", "user",
                                                      "optimizer"};
  return kNames[index_of(source)];
}

std::string_view name_of(Pattern pattern) {
  constexpr std::array<std::string_view, 5> kNames = {"balanced tree", "split tree", "tree", "ring",
                                                      "NVLS"};
  return kNames[index_of(pattern) - 1];
}

}  // namespace ringside::topology
