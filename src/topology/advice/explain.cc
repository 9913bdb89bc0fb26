#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "topology/advice/bound.h"
#include "topology/advice/observations.h"
#include "topology/rccl/job_rules.h"
#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

// Within this share of the bound, the hardware is the limit and not the library.
constexpr double kNearlyAll = 0.85;

std::string_view word_for(Link::Kind kind, const Rules& rules) {
  switch (kind) {
    case Link::Kind::kFabric: return rules.fabric;
    case Link::Kind::kC2c: return "C2C";
    case Link::Kind::kSocket: return "the CPU interconnect";
    case Link::Kind::kPort: return "the wire";
    default: return "PCIe";
  }
}

// "PCIe from mlx5_0, mlx5_1 (2 x 48 GB/s)". Links are named by their ends where they share one, and
// else by the device on each.
std::string describe_links(const View& view, const std::vector<int>& links) {
  const Hardware& hardware = *view.hardware;
  std::map<std::pair<Link::Kind, float>, std::vector<const Link*>> alike;
  for (const int index : links) {
    alike[{hardware.links[index].kind, hardware.links[index].bandwidth}].push_back(
        &hardware.links[index]);
  }
  std::vector<std::string> phrases;
  for (const auto& [key, members] : alike) {
    std::set<int> sources;
    std::set<int> targets;
    for (const Link* link : members) {
      sources.insert(link->from);
      targets.insert(link->to);
    }
    const auto names = [&](const std::set<int>& vertices) {
      std::vector<int> ranks;
      std::vector<std::string> others;
      for (const int vertex : vertices) {
        if (hardware.vertices[vertex].kind == Vertex::Kind::kGpu) {
          ranks.push_back(hardware.gpu(vertex).rank);
        } else {
          others.push_back(hardware.name_of_vertex(vertex));
        }
      }
      if (!ranks.empty()) others.insert(others.begin(), describe_gpus(ranks));
      return describe_names(others);
    };
    const auto is_bridge = [&](int vertex) {
      return hardware.vertices[vertex].kind == Vertex::Kind::kBridge;
    };
    const bool says_both =
        key.first != Link::Kind::kPort && (members.size() == 1 || key.first != Link::Kind::kPci);
    const std::string where = key.first == Link::Kind::kPort ? "of " + names(sources)
                              : says_both
                                  ? fmt::format("from {} to {}", names(sources), names(targets))
                              : is_bridge(*sources.begin()) ? "into " + names(targets)
                                                            : "out of " + names(sources);
    phrases.push_back(fmt::format("{} {} ({}{:g} GB/s)", word_for(key.first, view.rules()), where,
                                  members.size() > 1 ? fmt::format("{} x ", members.size()) : "",
                                  key.second));
  }
  return fmt::format("{}", fmt::join(phrases, ", and "));
}

const NodePlan& slowest_plan(const Cluster& cluster) {
  return *std::ranges::min_element(cluster.plans, {},
                                   [](const NodePlan& plan) { return plan.ring.bandwidth(); });
}

// Where the nodes differ, a sentence has to say which it is about.
std::string on_machine(const Cluster& cluster, const View& view) {
  const std::string& name = view.hardware->machine.name;
  const auto is_same = [&](const NodePlan& plan) {
    return plan.view.hardware->machine.name == name;
  };
  return std::ranges::all_of(cluster.plans, is_same) ? "" : fmt::format("on {}, ", name);
}

std::string fullest_link(const NodePlan& plan) {
  const std::vector<Link>& links = plan.view.hardware->links;
  const std::vector<double> loads = link_loads(plan.view, plan.ring);
  const auto fill = [&](int link) {
    return loads[link] > 0 ? loads[link] / links[link].bandwidth : 0;
  };
  int fullest = 0;
  for (int link = 0; link < std::ssize(links); ++link) {
    fullest = fill(link) > fill(fullest) ? link : fullest;
  }
  return fmt::format("{}, at {:.0f}%", describe_links(plan.view, {fullest}), 100 * fill(fullest));
}

void explain_bandwidth(const Cluster& cluster, std::vector<Observation>& observations) {
  const Bound bound = capacity_bound(cluster);
  const double rings = cluster.ring.bandwidth();
  observations.push_back(
      {"limit", fmt::format("{}no rings can carry more than {:.4g} GB/s, since all cross {}",
                            on_machine(cluster, *bound.view), bound.bandwidth,
                            describe_links(*bound.view, bound.links))});
  const NodePlan& slowest = slowest_plan(cluster);
  const std::string where = on_machine(cluster, slowest.view);
  const std::string_view library = cluster.rules().name;
  if (slowest.ring.source == Graph::Source::kFallback && !slowest.dropped_rings.empty()) {
    observations.push_back({"search", where + "NCCL_RINGS leaves no ring, so RCCL falls back to "
                                              "the GPUs in order at a nominal 0.1 GB/s"});
  } else if (slowest.ring.source == Graph::Source::kFallback) {
    observations.push_back(
        {"search",
         fmt::format("{}{}'s search finds no ring, and falls back to the GPUs in order at a "
                     "nominal 0.1 GB/s; try --optimize",
                     where, library)});
  } else if (slowest.ring.source == Graph::Source::kUser &&
             peak_utilisation(slowest.view, slowest.ring) > 1.01) {
    observations.push_back(
        {"assumed",
         fmt::format(
             "{}the rings of your settings do not fit, so the times are too good. They overload {}",
             where, fullest_link(slowest))});
  } else if (rings > bound.bandwidth * 1.01) {
    observations.push_back(
        {"assumed", fmt::format("{} assumes {:.4g} GB/s without looking at the links, so its "
                                "times are too good",
                                library, rings)});
  } else if (rings < bound.bandwidth * kNearlyAll) {
    const bool knows_links = slowest.ring.source != Graph::Source::kTable;
    observations.push_back(
        {"search",
         fmt::format("{}{}'s rings reach {:.0f}% of that{}; --optimize may find more", where,
                     library, 100 * rings / bound.bandwidth,
                     knows_links ? ". Their fullest link is " + fullest_link(slowest) : "")});
  }
  if (rings * 1.01 >= slowest.ring.bandwidth()) return;
  const bool lacks_trees = std::ranges::any_of(cluster.plans, [&](const NodePlan& plan) {
    return plan.tree.size() == cluster.ring.channels && plan.tree.size() < plan.ring.size();
  });
  observations.push_back(
      {"search",
       lacks_trees
           ? fmt::format("only {} of {} rings are used, since the search found no more trees",
                         cluster.ring.channels, slowest.ring.size())
           : fmt::format("unlike nodes settle on the fewest channels that any has ({}) and the "
                         "lowest speed ({:g} GB/s), which is less than each has alone",
                         cluster.ring.channels, cluster.ring.terms.intra_bandwidth)});
}

std::string why_staged(const View& view, int gpu, int port) {
  const Rules& rules = view.rules();
  switch (view.gpu_direct(gpu, port, true)) {
    case GpuDirect::kNotInNic:
      return "the NIC does not offer it (gdr=\"0\"): it is a socket interface, or neither DMA-BUF "
             "nor a peer-memory module works";
    case GpuDirect::kNotInGpu: return "the GPU does not offer it (gdr=\"0\")";
    case GpuDirect::kOldGpuSending:
      return "GPUs before Ampere without NVLink use it only to receive";
    case GpuDirect::kTooFar:
      return fmt::format("the path is {}, and {} allows at most {}",
                         name_of(view.gpu_to_port[gpu][port].type, rules),
                         view.context->settings.gpu_direct_level ? "NCCL_NET_GDR_LEVEL"
                                                                 : "the default NCCL_NET_GDR_LEVEL",
                         name_of(view.gpu_direct_level(gpu, port), rules));
    case GpuDirect::kOn: break;
  }
  return "";
}

void explain_nics(const View& view, Remarks& remarks) {
  std::map<int, std::vector<int>> users;
  std::map<std::string, std::pair<std::vector<int>, std::set<std::string>>> staged;
  for (const int gpu : view.gpus_by_rank()) {
    const int port = view.ports_of(gpu).front();
    users[port].push_back(view.gpu(gpu).rank);
    if (const std::string reason = why_staged(view, gpu, port); !reason.empty()) {
      staged[reason].first.push_back(view.gpu(gpu).rank);
      staged[reason].second.insert(view.port(port).name);
    }
  }
  for (const auto& [reason, who] : staged) {
    remarks.add("no-gpu-direct",
                fmt::format("{} with {}", describe_gpus(who.first),
                            describe_names({who.second.begin(), who.second.end()})),
                "GPUDirect is off, since " + reason);
  }
  for (const auto& [port, ranks] : users) {
    if (ranks.size() < 2) continue;
    remarks.add(
        "shared-nic", fmt::format("{} ({})", view.port(port).name, describe_gpus(ranks)),
        fmt::format("{} GPUs share a NIC of {:g} GB/s", ranks.size(), view.port(port).bandwidth()));
  }
}

void explain_peers(const View& view, Remarks& remarks) {
  const Context& context = *view.context;
  std::vector<int> ranks;
  bool stages = false;
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    ranks.push_back(view.gpu(gpu).rank);
    stages = stages || std::ranges::count(view.transport[gpu], Transport::kShm) > 0;
  }
  if (view.gpus.size() < view.hardware->gpus.size()) {
    remarks.add("split", describe_gpus(ranks),
                "each such group counts as a node, since the library takes the NICs to the rest of "
                "the host");
  }
  if (!stages) return;
  remarks.add("no-p2p", describe_gpus(ranks),
              fmt::format("some or all pairs go through host memory, since {}",
                          !context.peer_access ? "the driver gives no peer access"
                          : context.settings.peer_level
                              ? "NCCL_P2P_LEVEL or NCCL_P2P_DISABLE forbids peer access"
                              : "the library uses no peer access through this CPU"));
}

std::optional<Observation> explain_table(const Cluster& cluster, const NodePlan& plan) {
  const View& view = plan.view;
  if (plan.known) {
    return {{"recognised", fmt::format("{}RCCL knows this machine (model {}) and takes its graphs "
                                       "from a table. The figures are "
                                       "RCCL's; the orders shown are Ringside's own, not RCCL's",
                                       on_machine(cluster, view), plan.known->id)}};
  }
  if (!view.rules().is_rccl() || !rccl::is_mi3xx(view) || view.size() != 8 ||
      plan.ring.source != Graph::Source::kSearch) {
    return std::nullopt;
  }
  return {{"not-recognised",
           fmt::format("{}RCCL has tables for such nodes, but {}, so it searches, and LL128 is off",
                       on_machine(cluster, view),
                       view.context->settings.recognise_machines
                           ? "only with every xGMI link up and 4, 8 or 16 NICs placed as it expects"
                           : "RCCL_MODEL_MATCHING_DISABLE is set")}};
}

// RCCL's nodes agree on their graphs, but each takes its cost figures from its own hardware.
bool has_unlike_cost_figures(const Cluster& cluster) {
  const auto figures_of = [](const NodePlan& plan) {
    return std::pair(rccl::tuning_index(plan), architecture_of(plan.view.gpu(0)));
  };
  return cluster.rules().is_rccl() && std::ranges::any_of(cluster.plans, [&](const NodePlan& plan) {
           return figures_of(plan) != figures_of(cluster.first());
         });
}

}  // namespace

std::vector<Observation> explain(const Cluster& cluster) {
  std::vector<Observation> observations;
  if (cluster.ranks() == 1) return observations;
  explain_bandwidth(cluster, observations);
  if (has_unlike_cost_figures(cluster)) {
    observations.push_back({"unlike-costs",
                            "RCCL gives these nodes different cost figures, so they may pick "
                            "different methods for one call; the choices shown are rank 0's"});
  }
  std::map<std::string, Remarks> by_machine;
  for (const NodePlan& plan : cluster.plans) {
    if (const auto table = explain_table(cluster, plan)) observations.push_back(*table);
    Remarks& remarks = by_machine[on_machine(cluster, plan.view)];
    for (const std::string& fault : plan.dropped_rings) {
      observations.push_back({"dropped-ring", fmt::format("{}in NCCL_RINGS, {}",
                                                          on_machine(cluster, plan.view), fault)});
    }
    explain_peers(plan.view, remarks);
    if (plan.view.uses_network()) explain_nics(plan.view, remarks);
  }
  for (const auto& [where, remarks] : by_machine) {
    for (const Observation& it : remarks.observations()) {
      observations.push_back({it.kind, where + it.summary});
    }
  }
  return observations;
}

}  // namespace ringside::topology
