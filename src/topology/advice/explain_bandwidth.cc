#include "topology/advice/explain_bandwidth.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "topology/advice/remarks.h"
#include "topology/search/capacity.h"

namespace ringside::topology {
namespace {

// Within this share of the bound, the hardware is the limit and not the library.
constexpr double kNearlyAll = 0.85;
// Bandwidths within this ratio count as equal.
constexpr double kSame = 1.01;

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
  const double flows = loads[fullest] / plan.ring.terms.intra_bandwidth;
  const bool is_surcharged = std::abs(flows - std::round(flows)) > 0.01;
  return fmt::format("{}, at {:.0f}%{}", describe_links(plan.view, {fullest}), 100 * fill(fullest),
                     is_surcharged ? " with the library's surcharge" : "");
}

// Ringside does not have the ring orders of RCCL's table. Those that name NICs spread evenly over
// them, whatever their speed, so each NIC's share must fit the path to its nearest GPU.
std::optional<std::string> overload_by_table(const NodePlan& plan, double rings) {
  const View& view = plan.view;
  const int ports = view.ports.size();
  constexpr int kMinRingsThatNameNics = 3;
  if (!plan.known || !view.uses_network() ||
      plan.ring.size() < std::max(ports, kMinRingsThatNameNics)) {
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

// The library does not check rings from a table or a setting against the links, so they may not
// fit.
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

// A channel needs both a ring and a tree.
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

// A chain has one hop fewer than a ring, so trees may exceed the bound by that ratio. Any more is
// an overestimate: the search reserves each hop of a tree in one direction only.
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
  const bool drops_rings = settings.max_channels && rings < cluster.ring.channels;
  if (channels == channels_without_settings(cluster)) return;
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

}  // namespace

std::vector<Observation> explain_bandwidth(const Cluster& cluster, const Bounds& bounds) {
  std::vector<Observation> observations;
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
  return observations;
}

std::optional<int> slowest_plan(const Cluster& cluster, const Bounds& bounds) {
  const auto pace = [&](int index) {
    const NodePlan& plan = cluster.plans[index];
    return std::pair(usable_rings(plan) * plan.ring.terms.intra_bandwidth,
                     bounds.by_plan[index].bandwidth);
  };
  int slowest = 0;
  bool differ = false;
  for (int index = 1; index < std::ssize(cluster.plans); ++index) {
    differ = differ || pace(index) != pace(slowest);
    if (pace(index) < pace(slowest)) slowest = index;
  }
  return differ ? std::optional(slowest) : std::nullopt;
}

}  // namespace ringside::topology
