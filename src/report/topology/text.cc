#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>

#include "report/topology/columns.h"

namespace ringside::topology {
namespace {

constexpr std::size_t kWidth = 100;
constexpr int kMostGpuRows = 16;
constexpr int kMostOfAKind = 4;

// A label, and text that wraps beside it.
void write_entry(std::string_view label, const std::string& text, std::ostream& out) {
  constexpr std::size_t kIndent = 17;
  std::string line = fmt::format("  {:{}}", label, kIndent - 2);
  const std::string safe = printable(text);
  for (const std::string_view word : split(safe, ' ')) {
    if (line.size() > kIndent && line.size() + 1 + word.size() > kWidth) {
      out << line << '\n';
      line = std::string(kIndent, ' ');
    }
    line += fmt::format(" {}", word);
  }
  out << line << '\n';
}

std::string describe_fabric(const Gpu& gpu) {
  double links = 0;
  double speed = 0;  // In whole links. It is less only in a what-if.
  int peers = 0;
  for (const FabricLink& link : gpu.fabric) {
    links += std::ceil(link.count);
    speed += link.count;
    peers += link.target == FabricLink::Target::kGpu && link.count > 0 ? 1 : 0;
  }
  if (links == 0) return "none";
  const bool is_switched = gpu.fabric.front().target == FabricLink::Target::kSwitch;
  return fmt::format("{:g} to {}{}", links,
                     is_switched ? "the switch"
                     : peers > 0 ? counted(peers, "GPU")
                                 : "the CPU",
                     speed < links ? ", slowed" : "");
}

// If there are too many GPUs for the table, it starts at rank `first`.
void write_gpus(const View& view, int first, std::ostream& out) {
  std::vector<Row> rows = {
      {"GPU", "model", "bus id", "CPU", "link", std::string(view.rules().fabric)}};
  if (view.uses_network()) rows[0].insert(rows[0].end(), {"NIC", "path", "GB/s", "GPUDirect"});
  const std::vector<int> gpus = view.gpus_by_rank();
  const int listed = std::min(view.size(), kMostGpuRows);
  const int skipped = std::min<int>(view.size() - listed, std::ranges::count_if(gpus, [&](int gpu) {
                                      return view.gpu(gpu).rank < first;
                                    }));
  const auto leave_out = [&](int count) {
    if (count > 0) rows.push_back({"...", fmt::format("{} more", count)});
  };
  leave_out(skipped);
  for (const int gpu : std::span(gpus).subspan(skipped, listed)) {
    const Part& part = view.gpu_part(gpu);
    Row row = {std::to_string(part.gpu->rank),
               architecture_of(*part.gpu),
               describe_bus_id(part.bus),
               std::to_string(view.hardware->cpu(view.hardware->vertices[view.gpus[gpu]].cpu).numa),
               part.gpu->c2c_bandwidth > 0 ? "C2C" : describe(part.link),
               describe_fabric(*part.gpu)};
    if (view.uses_network()) {
      const std::vector<int> ports = view.ports_of(gpu);
      const Path& path = view.gpu_to_port[gpu][ports.front()];
      row.insert(row.end(),
                 {view.port(ports.front()).name +
                      (ports.size() > 1 ? fmt::format(" and {} more", ports.size() - 1) : ""),
                  std::string(name_of(path.type, view.rules())), figure(path.bandwidth),
                  view.gpu_direct(gpu, ports.front(), true) == GpuDirect::kOn ? "on" : "off"});
    }
    rows.push_back(row);
  }
  leave_out(view.size() - listed - skipped);
  write_columns(rows, out);
}

std::string describe_source(const Graph& graph) {
  switch (graph.source) {
    case Graph::Source::kTable: return "RCCL's table; orders by Ringside";
    case Graph::Source::kUser: return "your settings";
    case Graph::Source::kFallback: return "a fallback";
    default: return "the library's search";
  }
}

std::string describe_speed(const Terms& terms, bool uses_network) {
  std::string inside = figure(terms.intra_bandwidth);
  if (!uses_network || terms.intra_bandwidth == terms.inter_bandwidth) return inside;
  return fmt::format("{}, {} between nodes", inside, figure(terms.inter_bandwidth));
}

void write_graphs(const NodePlan& plan, std::ostream& out) {
  const View& view = plan.view;
  std::vector<Row> rows = {{"graph", "channels", "GB/s each", "paths", "from"}};
  for (const Graph* graph : {&plan.ring, &plan.tree, &plan.nvls}) {
    if (graph->size() == 0) continue;
    const Terms& terms = graph->terms;
    std::string paths(name_of(terms.intra_type, view.rules()));
    if (view.uses_network()) {
      paths += fmt::format(", {} to NICs", name_of(terms.inter_type, view.rules()));
    }
    rows.push_back({std::string(name_of(terms.pattern)), std::to_string(graph->size()),
                    describe_speed(terms, view.uses_network()), paths, describe_source(*graph)});
  }
  write_columns(rows, out);
}

// One row for each run of sizes that take the same method.
void write_choice_ranges(const Exploration& found, std::ostream& out) {
  const CostModel model(*found.cluster);
  const bool merges = found.sizes == usual_sizes();
  std::vector<Row> rows = {{std::string(found.type.name), merges ? "up to" : "size", "method",
                            "channels", "time", "bus GB/s"}};
  for (const Collective collective : kCollectives) {
    std::string previous;
    for (const std::uint64_t bytes : found.sizes) {
      const std::optional<Choice> choice = model.choose(collective, bytes, found.type);
      if (!merges || describe(choice) != previous) {
        rows.push_back({std::string(previous.empty() ? name_of(collective) : "")});
      }
      previous = describe(choice);
      rows.back() = {rows.back().front(), describe_bytes(bytes)};
      add_choice(model, collective, bytes, choice, rows.back());
    }
  }
  write_columns(rows, out);
}

// One side of a comparison. A figure from a fallback graph is only nominal, and gets no ratio.
struct Figure {
  double value = 0;
  bool is_nominal = false;
  std::string_view instead = {};  // A word, where there is no value.
};

Figure bandwidth_of(const Agreed& graph) { return {graph.bandwidth(), graph.is_nominal}; }

Figure time_of(const Cluster& cluster, const std::optional<Choice>& choice) {
  if (!choice || !choice->microseconds) return {.instead = choice ? "unknown" : "fails"};
  const Algorithm algorithm = choice->method.algorithm;
  return {*choice->microseconds, (algorithm == Algorithm::kRing && cluster.ring.is_nominal) ||
                                     (algorithm == Algorithm::kTree && cluster.tree.is_nominal)};
}

Row compare_figures(const std::string& label, const Figure& was, const Figure& is) {
  Row row = {label};
  for (const Figure& it : {was, is}) {
    row.push_back(it.instead.empty() ? figure(it.value) + (it.is_nominal ? ", nominal" : "")
                                     : std::string(it.instead));
  }
  if (was.is_nominal || is.is_nominal || was.value == 0 || !is.instead.empty()) return row;
  const double change = 100 * (is.value / was.value - 1);
  if (std::abs(change) < 0.5) return row;
  row.push_back(change < 100 ? fmt::format("{:+.0f}%", change)
                             : fmt::format("x{:.1f}", is.value / was.value));
  return row;
}

void write_comparison(const Exploration& found, const Cluster& before, double bound_before,
                      const Cluster& after, const Row& heading, std::ostream& out) {
  std::vector<Row> rows = {heading};
  const auto add = [&](const std::string& label, double was, double is) {
    rows.push_back(compare_figures(label, {was}, {is}));
  };
  if (before.ranks() != after.ranks()) add("ranks", before.ranks(), after.ranks());
  rows.push_back(
      compare_figures("rings, GB/s", bandwidth_of(before.ring), bandwidth_of(after.ring)));
  rows.push_back(
      compare_figures("trees, GB/s", bandwidth_of(before.tree), bandwidth_of(after.tree)));
  if (before.nvls.channels > 0 || after.nvls.channels > 0) {
    add("NVLS, GB/s", before.nvls.bandwidth(), after.nvls.bandwidth());
  }
  add("most that rings can carry, GB/s", bound_before, found.bounds.bandwidth);
  add("channels", before.channels.size(), after.channels.size());
  const CostModel old_model(before);
  const CostModel new_model(after);
  const std::vector<std::uint64_t> few = {std::uint64_t{1} << 20, std::uint64_t{1} << 30};
  for (const std::uint64_t bytes : found.sizes == usual_sizes() ? few : found.sizes) {
    rows.push_back(compare_figures(
        fmt::format("AllReduce of {}, us", describe_bytes(bytes)),
        time_of(before, old_model.choose(Collective::kAllReduce, bytes, found.type)),
        time_of(after, new_model.choose(Collective::kAllReduce, bytes, found.type))));
  }
  write_columns(rows, out);
}

void write_optimized(const Exploration& found, std::ostream& out) {
  const auto& [cluster, is_ours, keeps_rails] = *found.optimized;
  write_comparison(found, *found.cluster, found.bounds.bandwidth, cluster,
                   {"modelled", std::string(cluster.rules().name), "optimized"}, out);
  out << '\n';
  if (!is_ours) {
    write_entry(
        "no gain",
        "no rings were found that beat the library's by 5%, so the file holds the library's graphs",
        out);
  }
  if (std::ranges::all_of(found.cluster->plans,
                          [](const NodePlan& plan) { return plan.known.has_value(); })) {
    write_entry("measure",
                "RCCL's figure is one it assumes, and ours fits the links, so they do not compare. "
                "With a graph file RCCL also drops what its table turns on, such as LL128",
                out);
  }
  if (is_ours && std::ranges::count(found.observations, "virtual-nic", &Observation::kind) > 0) {
    write_entry("doubtful",
                "these figures count bridges and tunnels as wires; set NCCL_SOCKET_IFNAME first",
                out);
  }
  if (!keeps_rails) {
    write_entry("rails",
                "some rings leave a node by one NIC and enter the next by another, so the network "
                "must join the rails",
                out);
  }
  for (std::size_t plan = 0; plan < found.graph_files.size(); ++plan) {
    const std::string who =
        found.graph_files.size() > 1 ? " for " + describe_ranks(ranks_of_plan(cluster, plan)) : "";
    write_entry("use", fmt::format("NCCL_GRAPH_FILE={}{}", found.graph_files[plan], who), out);
  }
}

void write_observations(const Exploration& found, bool with_detail, std::ostream& out) {
  if (!found.observations.empty()) out << '\n';
  std::map<std::string, int> seen;
  for (const auto& [kind, summary] : found.observations) {
    if (++seen[kind] <= kMostOfAKind || with_detail) write_entry(kind, summary, out);
  }
  for (const auto& [kind, count] : seen) {
    if (count > kMostOfAKind && !with_detail) {
      write_entry(kind, fmt::format("{} more; see --all", count - kMostOfAKind), out);
    }
  }
}

void write_settings(const Settings& settings, std::ostream& out) {
  std::vector<std::string> used;
  for (const auto& [name, value] : settings.used) used.push_back(fmt::format("{}={}", name, value));
  write_entry("settings", used.empty() ? "none used" : fmt::format("{}", fmt::join(used, " ")),
              out);
  for (const auto& [name, reason] : settings.ignored) {
    write_entry("ignored", fmt::format("{}: {}", name, reason), out);
  }
}

void write_heading(const Exploration& found, std::ostream& out) {
  const Cluster& cluster = *found.cluster;
  out << printable(found.title)
      << fmt::format(" with {}: {}{}, {}", cluster.rules().name, counted(cluster.ranks(), "rank"),
                     cluster.node_count() == cluster.hosts
                         ? ""
                         : " as " + counted(cluster.node_count(), "node"),
                     counted(cluster.channels.size(), "channel"));
  if (cluster.ranks() > 1) {
    out << fmt::format(", rings of {}{} GB/s", cluster.ring.is_nominal ? "a nominal " : "",
                       figure(cluster.ring.bandwidth()));
  }
  out << "\nBandwidths and times are modelled, not measured.";
  if (cluster.plans.size() > 1) {
    out << fmt::format(" The node shown is rank {}'s{}.", found.first_rank,
                       found.shows_slowest ? ", the slowest" : "");
  }
  out << '\n';
}

}  // namespace

void write_text(const Exploration& found, bool with_detail, std::ostream& out) {
  if (!found.cluster) {
    out << printable(found.title) << '\n';
    write_part_tree(found.machine, out);
    return write_observations(found, with_detail, out);
  }
  const Cluster& cluster = *found.cluster;
  const Node& node = node_of(cluster, found.first_rank);
  const NodePlan& plan = cluster.plans[node.plan];
  write_heading(found, out);
  write_gpus(plan.view, found.first_rank - node.first_rank, out);
  if (cluster.ranks() > 1) {
    write_graphs(plan, out);
    if (found.channel < std::ssize(cluster.channels)) {
      const Channel& ring =
          plan.ring.channels[cluster.channels[found.channel] % cluster.ring.channels];
      out << '\n';
      write_entry(fmt::format("ring {}", found.channel), describe(plan.view, ring), out);
    }
    if (with_detail) {
      write_detail(found, out);
    } else if (!found.before && !found.optimized) {
      write_choice_ranges(found, out);
    }
  }
  write_observations(found, with_detail, out);
  if (cluster.ranks() == 1) write_entry("one rank", "nothing is exchanged; try --nodes 2", out);
  write_settings(cluster.context->settings, out);
  if (found.before) {
    write_comparison(found, *found.before, found.bound_before, cluster,
                     {"modelled", "before", "after"}, out);
  }
  if (found.optimized) write_optimized(found, out);
}

}  // namespace ringside::topology
