#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/lists.h"
#include "report/topology/columns.h"
#include "topology/connections.h"

namespace ringside::topology {
namespace {

void add_part_rows(const Part& part, int depth, std::vector<Row>& rows) {
  Row row = {std::string(2 * depth, ' ') + name_of(part)};
  if (part.bus != kNoBus) {
    row.push_back(fmt::format("{}, {} GB/s", describe(part.link), figure(part.link.bandwidth())));
  }
  if (part.gpu) {
    row.push_back(fmt::format("{}, {}", describe_bus_id(part.bus), architecture_of(*part.gpu)));
  }
  if (!part.ports.empty()) {
    row.resize(2);
    row.push_back(fmt::format("{}{:g} Gb/s",
                              part.bus == kNoBus ? "" : describe_bus_id(part.bus) + ", ",
                              part.ports.front().megabits / 1000));
  }
  rows.push_back(row);
  for (const Part& below : part.parts) add_part_rows(below, depth + 1, rows);
}

void write_paths(const View& view, std::ostream& out) {
  const std::vector<int> gpus = view.gpus_by_rank();
  const std::vector<int> ports = view.first_hosts_ports_by_dev();
  const auto cell = [&](const Path& path) {
    return path.hops == 0
               ? "-"
               : fmt::format("{} {}", name_of(path.type, view.rules()), figure(path.bandwidth));
  };
  std::vector<Row> to_gpus = {{"path, GB/s"}};
  std::vector<Row> to_ports = to_gpus;
  for (const int gpu : gpus) to_gpus[0].push_back(name_of(view.gpu_part(gpu)));
  for (const int port : ports) to_ports[0].push_back(view.port(port).name);
  for (const int gpu : gpus) {
    to_gpus.push_back({name_of(view.gpu_part(gpu))});
    to_ports.push_back(to_gpus.back());
    for (const int peer : gpus) to_gpus.back().push_back(cell(view.gpu_to_gpu[gpu][peer]));
    for (const int port : ports) to_ports.back().push_back(cell(view.gpu_to_port[gpu][port]));
  }
  write_columns(to_gpus, out);
  if (!ports.empty()) write_columns(to_ports, out);
}

void write_channels(const NodePlan& plan, std::ostream& out) {
  const std::vector<const Graph*> graphs = {&plan.ring, &plan.tree, &plan.nvls};
  std::vector<Row> rows = {{"channel", "ring", std::string(name_of(plan.tree.terms.pattern)),
                            plan.nvls.size() > 0 ? "NVLS head" : ""}};
  for (int index = 0; index < std::max({plan.ring.size(), plan.tree.size(), plan.nvls.size()});
       ++index) {
    rows.push_back({std::to_string(index)});
    for (const Graph* graph : graphs) {
      rows.back().push_back(index < graph->size() ? describe(plan.view, graph->channels[index])
                                                  : "");
    }
  }
  write_columns(rows, out);
}

void write_connections(const Cluster& cluster, int channel, std::ostream& out) {
  std::vector<Row> rows = {{"rank", fmt::format("next in ring {}", channel), "by",
                            fmt::format("parent in tree {}", channel), "by"}};
  for (int rank = 0; rank < cluster.ranks(); ++rank) {
    rows.push_back({std::to_string(rank), "", "", "root", ""});
  }
  const auto fill = [&](const std::vector<Edge>& edges, int column) {
    for (const Edge& edge : edges) {
      rows[edge.from.rank + 1][column] = std::to_string(edge.to.rank);
      rows[edge.from.rank + 1][column + 1] = describe(edge);
    }
  };
  fill(ring_edges(cluster, channel), 1);
  fill(tree_edges(cluster, channel), 3);
  write_columns(rows, out);
}

void write_costs(const CostModel& model, std::ostream& out) {
  std::vector<Row> rows = {{"latency in us / GB/s"}};
  for (const Collective collective : kCollectives) rows[0].emplace_back(name_of(collective));
  for (const Algorithm algorithm : kModelledAlgorithms) {
    for (const Protocol protocol : kProtocols) {
      Row row = {fmt::format("{}/{}", name_of(algorithm), name_of(protocol))};
      bool is_available = false;
      for (const Collective collective : kCollectives) {
        const Cost cost = model.cost(collective, {algorithm, protocol});
        row.push_back(cost.bandwidth > 0
                          ? fmt::format("{:.1f} / {}", cost.latency, figure(cost.bandwidth))
                          : "-");
        is_available = is_available || cost.bandwidth > 0;
      }
      if (is_available) rows.push_back(row);
    }
  }
  write_columns(rows, out);
}

void write_choices(const Exploration& found, const CostModel& model, std::ostream& out) {
  std::vector<Row> rows = {
      {"collective", "size", "method", "channels", "time", "bus GB/s", "fixed rule"}};
  for (const Collective collective : kCollectives) {
    for (const std::uint64_t bytes : found.sizes) {
      const std::optional<Choice> choice = model.choose(collective, bytes, found.type);
      rows.push_back({std::string(name_of(collective)), describe_bytes(bytes)});
      add_choice(model, collective, bytes, choice, rows.back());
      if (choice) rows.back().emplace_back(choice->rule);
    }
  }
  write_columns(rows, out);
}

}  // namespace

std::string describe(const View& view, const Channel& channel) {
  const auto ranks = transformed(channel.gpus, [&](int gpu) { return view.gpu(gpu).rank; });
  std::string order = fmt::format("{}", fmt::join(ranks, " "));
  if (channel.entry < 0) return order;
  return fmt::format("{} > {} > {}", view.port(channel.entry).name, order,
                     view.port(channel.exit).name);
}

void write_part_tree(const Machine& machine, std::ostream& out) {
  std::vector<Row> rows;
  for (const Part& cpu : machine.cpus) add_part_rows(cpu, 0, rows);
  write_columns(rows, out);
}

void write_detail(const Exploration& found, std::ostream& out) {
  const Cluster& cluster = *found.cluster;
  const NodePlan& plan = cluster.plans[node_of(cluster, found.first_rank).plan];
  const CostModel model(cluster);
  write_part_tree(plan.view.hardware->machine, out);
  write_paths(plan.view, out);
  write_channels(plan, out);
  if (found.channel < std::ssize(cluster.channels)) write_connections(cluster, found.channel, out);
  write_costs(model, out);
  write_choices(found, model, out);
}

}  // namespace ringside::topology
