#include "report/topology/exploration.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "report/lists.h"
#include "topology/advice/remarks.h"

namespace ringside::topology {
namespace {

// The machines that the job uses, each with its number of hosts.
std::vector<std::pair<const Machine*, int>> kinds_of(const Request& request) {
  auto kinds = transformed(request.machines, [](auto& machine) { return std::pair(&machine, 0); });
  for (const int kind : request.machine_of_host) ++kinds[kind].second;
  std::erase_if(kinds, [](const auto& kind) { return kind.second == 0; });
  return kinds;
}

// By host.
std::vector<int> first_ranks_of(const Request& request) {
  const auto gpus = transformed(request.machines, [](auto& each) { return gpus_of(each).size(); });
  std::vector<int> firsts = {0};
  for (const int kind : request.machine_of_host) firsts.push_back(firsts.back() + gpus[kind]);
  firsts.pop_back();
  return firsts;
}

auto figures_of(const Cluster& cluster, double bound) {
  return std::tuple(cluster.ranks(), cluster.channels.size(), cluster.ring.bandwidth(),
                    cluster.tree.bandwidth(), cluster.nvls.bandwidth(), bound);
}

}  // namespace

std::vector<std::uint64_t> usual_sizes() {
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t bytes = 8; bytes <= std::uint64_t{8} << 30; bytes *= 2) sizes.push_back(bytes);
  return sizes;
}

Exploration describe_machines(const Request& request, std::optional<int> changed_host) {
  Exploration found;
  found.machine = request.machines[request.machine_of_host[changed_host.value_or(0)]];
  std::vector<std::string> names;
  for (const auto& [machine, hosts] : kinds_of(request)) {
    names.push_back(hosts > 1 ? fmt::format("{} x {}", hosts, machine->name) : machine->name);
  }
  found.title = describe_names(names);
  return found;
}

void add_predictions(const Request& request, const Request* unchanged,
                     std::optional<int> changed_host, Exploration& found) {
  if (unchanged != nullptr) found.before = predict(*unchanged);
  const Cluster& cluster = found.cluster.emplace(predict(request));
  found.bounds = capacity_bounds(cluster);

  const std::vector<int> first_ranks = first_ranks_of(request);
  if (changed_host) {
    found.first_rank = first_ranks[*changed_host];
  } else if (const auto slowest = slowest_plan(cluster, found.bounds)) {
    found.shows_slowest = true;
    found.first_rank = ranks_of_plan(cluster, *slowest).front();
  }

  const auto machines = transformed(kinds_of(request), &std::pair<const Machine*, int>::first);
  for (const std::vector<Observation>& some :
       {compare_hosts(machines), inspect(cluster, found.bounds), explain(cluster, found.bounds)}) {
    found.observations.insert(found.observations.end(), some.begin(), some.end());
  }
  if (unchanged == nullptr) return;
  const auto host =
      std::ranges::upper_bound(first_ranks, found.first_rank) - first_ranks.begin() - 1;
  found.unchanged = unchanged->machines[unchanged->machine_of_host[host]];
  found.bound_before = capacity_bounds(*found.before).bandwidth;
  if (figures_of(*found.before, found.bound_before) ==
      figures_of(cluster, found.bounds.bandwidth)) {
    found.observations.push_back(
        {"no-change",
         fmt::format("the rings, trees and bound are as fast as before{}",
                     cluster.node_count() > 1 ? "" : ". NICs count only from --nodes 2 on")});
  }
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
