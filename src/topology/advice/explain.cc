#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/advice/observations.h"
#include "topology/rccl/job_rules.h"
#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

// Within this share of the bound, the hardware is the limit and not the library.
constexpr double kNearlyAll = 0.85;
// Figures that differ by less than this are the same.
constexpr double kSame = 1.01;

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

// RCCL's ring orders are not ours to check, but those that name NICs deal the rings evenly among
// them, whatever their speed. Each NIC's share then has to reach one of its nearest GPUs.
std::optional<std::string> overload_by_table(const NodePlan& plan, double rings) {
  const View& view = plan.view;
  const int ports = view.ports.size();
  constexpr int kFewestThatNameNics = 3;
  if (!plan.known || !view.uses_network() ||
      plan.ring.size() < std::max(ports, kFewestThatNameNics)) {
    return std::nullopt;
  }
  const auto distance = [](const Path& path) { return std::pair(path.type, -path.bandwidth); };
  const auto width = [&](int link) { return view.hardware->links[link].bandwidth; };
  std::vector<int> ways_in;
  for (const std::vector<Path>& paths : view.port_to_gpu) {
    const std::vector<int>& links = std::ranges::min_element(paths, {}, distance)->links;
    ways_in.insert(ways_in.end(), links.begin(), links.end());
  }
  if (ways_in.empty()) return std::nullopt;
  const int narrowest = std::ranges::min(ways_in, {}, width);
  if (rings / ports <= width(narrowest) * kSame) return std::nullopt;
  return fmt::format("Its rings overload {} with {:.4g}, which holds them to {:.4g} GB/s in all",
                     describe_links(view, {narrowest}), rings / ports, ports * width(narrowest));
}

// Rings that nobody checked against the links.
void explain_overloads(const Cluster& cluster, const Bounds& bounds,
                       std::vector<Observation>& observations) {
  const double rings = cluster.ring.bandwidth();
  const std::size_t before = observations.size();
  for (const NodePlan& plan : cluster.plans) {
    const std::string where = on_machine(cluster, plan);
    if (plan.ring.source == Graph::Source::kUser &&
        peak_utilisation(plan.view, plan.ring) > kSame) {
      observations.push_back(
          {"assumed", fmt::format("{}the rings of your settings do not fit, so the times are too "
                                  "good. They overload {}",
                                  where, fullest_link(plan))});
    } else if (const auto overload = overload_by_table(plan, rings)) {
      observations.push_back(
          {"assumed", fmt::format("{}RCCL assumes {:.4g} GB/s without looking at the links, so its "
                                  "times are too good. {}",
                                  where, rings, *overload)});
    }
  }
  if (observations.size() == before && !cluster.ring.is_nominal &&
      rings > bounds.bandwidth * kSame) {
    observations.push_back(
        {"assumed", fmt::format("{} assumes {:.4g} GB/s without looking at the links, so its "
                                "times are too good",
                                cluster.rules().name, rings)});
  }
}

// Why a node's own rings fall short of the job's bound, if they do.
std::optional<std::string> shortfall(const NodePlan& plan, double bound) {
  const std::string_view library = plan.view.rules().name;
  if (plan.ring.source == Graph::Source::kFallback) {
    return plan.dropped_rings.empty()
               ? fmt::format(
                     "{}'s search finds no ring, and falls back to the GPUs in order at a "
                     "nominal 0.1 GB/s; try --optimize",
                     library)
               : "NCCL_RINGS leaves no ring, so RCCL falls back to the GPUs in order at a nominal "
                 "0.1 GB/s";
  }
  if (plan.ring.bandwidth() >= bound * kNearlyAll) return std::nullopt;
  const bool knows_links = plan.ring.source != Graph::Source::kTable;
  return fmt::format("{}'s rings reach {:.0f}% of that{}; --optimize may find more", library,
                     100 * plan.ring.bandwidth() / bound,
                     knows_links ? ". Their fullest link is " + fullest_link(plan) : "");
}

// Rings and trees share their channels.
int usable_rings(const NodePlan& plan) { return std::min(plan.ring.size(), plan.tree.size()); }

// Why the job's rings carry less than any node's would.
void explain_agreement(const Cluster& cluster, std::vector<Observation>& observations) {
  const Agreed& ring = cluster.ring;
  const NodePlan& fewest = *std::ranges::min_element(cluster.plans, {}, usable_rings);
  if (ring.channels < fewest.ring.size()) {
    observations.push_back(
        {"search", fmt::format("{}the job keeps only {} of {} rings, since the search found {}; "
                               "try --optimize",
                               on_machine(cluster, fewest), ring.channels, fewest.ring.size(),
                               fewest.tree.source == Graph::Source::kFallback
                                   ? "no tree and falls back to one"
                                   : "no more trees")});
  }
  const auto speed = [](const NodePlan& plan) { return plan.ring.terms.intra_bandwidth; };
  const NodePlan& slowest = *std::ranges::min_element(cluster.plans, {}, speed);
  if (speed(fewest) <= speed(slowest) || usable_rings(slowest) <= ring.channels) return;
  observations.push_back(
      {"search", fmt::format("all nodes take the fewest channels that any has ({}, on {}) and the "
                             "lowest speed ({:g} GB/s each, on {}). That makes {:.4g} GB/s, less "
                             "than either kind has alone",
                             ring.channels, fewest.machine->name, speed(slowest),
                             slowest.machine->name, ring.bandwidth())});
}

// A chain has one link fewer than a ring, so trees may pass the bound by that much. Beyond it, they
// gain by crossing the narrowest cut one way only, which is all that the search charges.
void explain_trees(const Cluster& cluster, const Bounds& bounds,
                   std::vector<Observation>& observations) {
  const double trees = cluster.tree.bandwidth();
  const NodePlan& plan = cluster.plans[bounds.narrowest];
  const int gpus = plan.view.size();
  if (plan.tree.source != Graph::Source::kSearch ||
      trees * (gpus - 1) <= bounds.bandwidth * gpus * kSame) {
    return;
  }
  observations.push_back(
      {"assumed",
       fmt::format("{} rates its trees at {:.4g} GB/s, since its search charges each hop "
                   "of a chain in one direction only. An AllReduce goes up and down, so "
                   "the times of Tree are too good",
                   cluster.rules().name, trees)});
}

// The cost model reads the graphs, which are made before these settings apply.
void explain_channels(const Cluster& cluster, std::vector<Observation>& observations) {
  const Settings& settings = cluster.context->settings;
  std::set<int> running;
  for (const int channel : cluster.channels) running.insert(channel % cluster.ring.channels);
  const int rings = running.size();
  const int channels = cluster.channels.size();
  const bool drops_rings = settings.most_channels && rings < cluster.ring.channels;
  if (!drops_rings && channels != settings.most_channels && channels != settings.fewest_channels) {
    return;
  }
  std::string summary = fmt::format(
      "your settings make it {}, but {} rates a method by its graph's {}, so the bandwidths and "
      "times here do not follow",
      counted(channels, "channel"), cluster.rules().name, cluster.ring.channels);
  if (drops_rings) {
    summary += fmt::format(". Only {} will run, rated at {:.4g} GB/s", counted(rings, "ring"),
                           cluster.ring.bandwidth() * rings / cluster.ring.channels);
  }
  observations.push_back({"channels", summary});
}

void explain_bandwidth(const Cluster& cluster, const Bounds& bounds,
                       std::vector<Observation>& observations) {
  const NodePlan& narrowest = cluster.plans[bounds.narrowest];
  observations.push_back(
      {"limit",
       fmt::format("{}no rings can carry more than {:.4g} GB/s, since all cross {}",
                   on_machine(cluster, narrowest), bounds.bandwidth,
                   describe_links(narrowest.view, bounds.by_plan[bounds.narrowest].links))});
  const NodePlan& slowest = *std::ranges::min_element(
      cluster.plans, {}, [](const NodePlan& plan) { return plan.ring.bandwidth(); });
  if (const auto reason = shortfall(slowest, bounds.bandwidth)) {
    observations.push_back({"search", on_machine(cluster, slowest) + *reason});
  }
  explain_agreement(cluster, observations);
  explain_overloads(cluster, bounds, observations);
  explain_trees(cluster, bounds, observations);
  explain_channels(cluster, observations);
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
      staged[reason].second.insert(view.hardware->name_of_vertex(view.ports[port]));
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
        "shared-nic",
        fmt::format("{} ({})", view.hardware->name_of_vertex(view.ports[port]),
                    describe_gpus(ranks)),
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

std::string_view why_not_recognised(const View& view) {
  if (!view.context->settings.recognise_machines) return "RCCL_MODEL_MATCHING_DISABLE is set";
  for (const std::vector<Path>& paths : view.gpu_to_gpu) {
    for (const Path& path : paths) {
      if (path.hops > 0 &&
          (path.type != PathType::kNvl || path.bandwidth < fabric_bandwidth(view.gpu(0)))) {
        return "they need a full-speed xGMI link between every two GPUs";
      }
    }
  }
  return "they need 4, 8 or 16 NICs, in set places among the CPUs and GPUs";
}

std::optional<Observation> explain_table(const Cluster& cluster, const NodePlan& plan) {
  const View& view = plan.view;
  if (plan.known) {
    return {{"recognised", fmt::format("{}RCCL knows this machine (model {}) and takes its graphs "
                                       "from a table. The figures are "
                                       "RCCL's; the orders shown are Ringside's own, not RCCL's",
                                       on_machine(cluster, plan), plan.known->id)}};
  }
  if (!view.rules().is_rccl() || !rccl::is_mi3xx(view) || view.size() != 8 ||
      plan.ring.source != Graph::Source::kSearch) {
    return std::nullopt;
  }
  return {{"not-recognised",
           fmt::format("{}RCCL has tables for such nodes, but {}. So it searches, and LL128 is off",
                       on_machine(cluster, plan), why_not_recognised(view))}};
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

int slowest_plan(const Cluster& cluster, const Bounds& bounds) {
  const auto pace = [&](int index) {
    const NodePlan& plan = cluster.plans[index];
    return std::pair(usable_rings(plan) * plan.ring.terms.intra_bandwidth,
                     bounds.by_plan[index].bandwidth);
  };
  int slowest = 0;
  for (int index = 1; index < std::ssize(cluster.plans); ++index) {
    if (pace(index) < pace(slowest)) slowest = index;
  }
  return slowest;
}

std::vector<Observation> explain(const Cluster& cluster, const Bounds& bounds) {
  std::vector<Observation> observations;
  if (cluster.ranks() == 1) return observations;
  explain_bandwidth(cluster, bounds, observations);
  for (const std::string& misreading : cluster.context->settings.misreadings) {
    observations.push_back({"setting", misreading});
  }
  if (has_unlike_cost_figures(cluster)) {
    observations.push_back({"unlike-costs",
                            "RCCL gives these nodes different cost figures, so they may pick "
                            "different methods for one call; the choices shown are rank 0's"});
  }
  std::map<std::string, Remarks> by_machine;
  for (const NodePlan& plan : cluster.plans) {
    if (const auto table = explain_table(cluster, plan)) observations.push_back(*table);
    Remarks& remarks = by_machine[on_machine(cluster, plan)];
    for (const std::string& fault : plan.dropped_rings) {
      observations.push_back(
          {"dropped-ring", fmt::format("{}in NCCL_RINGS, {}", on_machine(cluster, plan), fault)});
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
