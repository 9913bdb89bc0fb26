#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/lists.h"
#include "report/topology/exploration.h"
#include "topology/connections.h"
#include "topology/rccl/job_rules.h"

namespace ringside::topology {
namespace {

using Json = nlohmann::ordered_json;

// The libraries compute in single precision; further digits would be noise.
double rounded(double value) { return parse_number(fmt::format("{:.7g}", value)).value_or(0); }

Json describe_part(const Part& part) {
  constexpr std::array kKinds = {"cpu", "switch", "gpu", "nic", "device"};
  Json json = {{"kind", kKinds[index_of(part.kind)]}, {"name", name_of(part)}};
  if (part.bus != kNoBus) {
    json["bus_id"] = describe_bus_id(part.bus);
    json["pcie_bandwidth"] = rounded(part.link.bandwidth());
  }
  if (part.gpu) json.update({{"rank", part.gpu->rank}, {"dev", part.gpu->dev}});
  for (const Part& below : part.parts) json["parts"].push_back(describe_part(below));
  return json;
}

void add_devices(const View& view, Json& json) {
  const std::vector<int> gpus = view.gpus_by_rank();
  const std::vector<int> ports = view.first_hosts_ports_by_dev();
  const auto describe_paths = [&](const std::vector<Path>& row, const std::vector<int>& columns) {
    return transformed(columns, [&](int column) -> Json {
      return {{"type", name_of(row[column].type, view.rules())},
              {"bandwidth", rounded(row[column].bandwidth)}};
    });
  };
  json["gpus"] = json["nics"] = Json::array();
  for (const int gpu : gpus) {
    json["gpus"].push_back({{"rank", view.gpu(gpu).rank},
                            {"dev", view.gpu(gpu).dev},
                            {"bus_id", describe_bus_id(view.gpu_part(gpu).bus)},
                            {"architecture", architecture_of(view.gpu(gpu))}});
    json["paths"]["gpu_to_gpu"].push_back(describe_paths(view.gpu_to_gpu[gpu], gpus));
    Json to_nics = describe_paths(view.gpu_to_port[gpu], ports);
    for (std::size_t column = 0; column < ports.size(); ++column) {
      to_nics[column]["gpu_direct"] = view.gpu_direct(gpu, ports[column], true) == GpuDirect::kOn;
    }
    json["paths"]["gpu_to_nic"].push_back(to_nics);
  }
  for (const int index : ports) {
    const Port& port = view.port(index);
    json["nics"].push_back(
        {{"dev", port.dev}, {"name", port.name}, {"bandwidth", rounded(port.bandwidth())}});
  }
}

Json describe_graph(const View& view, const Graph& graph) {
  const Terms& terms = graph.terms;
  Json orders = Json::array();
  for (const Channel& channel : graph.channels) {
    Json& order = orders.emplace_back();
    for (const int gpu : channel.gpus) order["gpus"].push_back(view.gpu(gpu).rank);
    if (channel.entry >= 0) {
      order["nics"] = {view.port(channel.entry).dev, view.port(channel.exit).dev};
    }
  }
  return {{"channels", graph.size()},
          {"intra_bandwidth", rounded(terms.intra_bandwidth)},
          {"inter_bandwidth", rounded(terms.inter_bandwidth)},
          {"intra_type", name_of(terms.intra_type, view.rules())},
          {"inter_type", name_of(terms.inter_type, view.rules())},
          {"pattern", name_of(terms.pattern)},
          {"same_channels", terms.same_channels},
          {"cross_nic", index_of(terms.cross_nic)},
          {"source", name_of(graph.source)},
          {"orders_by",
           graph.source == Graph::Source::kTable || graph.source == Graph::Source::kOptimizer
               ? "ringside"
           : graph.source == Graph::Source::kUser ? "user"
                                                  : "library"},
          {"orders", orders}};
}

Json describe_graphs(const NodePlan& plan) {
  Json json = {{"ring", describe_graph(plan.view, plan.ring)},
               {"tree", describe_graph(plan.view, plan.tree)}};
  if (plan.nvls.size() > 0) json["nvls"] = describe_graph(plan.view, plan.nvls);
  return json;
}

Json describe_recognition(const NodePlan& plan) {
  if (!plan.known) return nullptr;
  const rccl::Options& options = plan.known->options;
  return {{"model", plan.known->id},
          {"rule", plan.known->rule},
          {"ll128", options.ll128},
          {"own_trees", options.own_trees},
          {"rail_trees", options.rail_trees},
          {"pivot_rings", options.pivot_rings},
          {"msccl", options.msccl},
          {"pairs_share_nics", options.pairs_share_nics},
          {"base_bandwidth", options.base_bandwidth}};
}

Json describe_costs(const CostModel& model) {
  Json rows = Json::array();
  for (const Collective collective : kCollectives) {
    for (const Method method : methods_for(collective)) {
      const Cost cost = model.cost(collective, method);
      if (cost.bandwidth == 0) continue;
      rows.push_back({{"collective", name_of(collective)},
                      {"algorithm", name_of(method.algorithm)},
                      {"protocol", name_of(method.protocol)},
                      {"latency", rounded(cost.latency)},
                      {"bandwidth", rounded(cost.bandwidth)}});
    }
  }
  return rows;
}

Json describe_choices(const Exploration& found, const Cluster& cluster) {
  const CostModel model(cluster);
  Json rows = Json::array();
  for (const Collective collective : kCollectives) {
    for (const std::uint64_t bytes : found.sizes) {
      const std::optional<Choice> choice = model.choose(collective, bytes, found.type);
      const bool is_timed = choice && choice->microseconds;
      rows.push_back(
          {{"collective", name_of(collective)},
           {"bytes", bytes},
           {"algorithm", choice ? Json(name_of(choice->method.algorithm)) : Json()},
           {"protocol", choice ? Json(name_of(choice->method.protocol)) : Json()},
           {"channels", choice && choice->channels > 0 ? Json(choice->channels) : Json()},
           {"microseconds", is_timed ? Json(rounded(*choice->microseconds)) : Json()}});
      if (choice && !choice->rule.empty()) rows.back()["rule"] = choice->rule;
      if (is_timed && choice->fastest != choice->method) {
        rows.back()["fastest"] = {{"algorithm", name_of(choice->fastest.algorithm)},
                                  {"protocol", name_of(choice->fastest.protocol)}};
      }
    }
  }
  return rows;
}

Json describe_bandwidths(const Cluster& cluster, double bound) {
  return {{"ring", rounded(cluster.ring.bandwidth())},
          {"tree", rounded(cluster.tree.bandwidth())},
          {"bound", rounded(bound)}};
}

Json describe_outcome(const Exploration& found, const Cluster& cluster, double bound) {
  return {{"graphs", describe_graphs(cluster.first())},
          {"channels", cluster.channels.size()},
          {"bandwidth", describe_bandwidths(cluster, bound)},
          {"choices", describe_choices(found, cluster)}};
}

Json describe_exploration(const Exploration& found) {
  Json json = {{"machine", found.title},
               {"hardware", transformed(found.machine.cpus, describe_part)},
               {"observations", Json::array()}};
  for (const auto& [kind, summary] : found.observations) {
    json["observations"].push_back({{"kind", kind}, {"summary", summary}});
  }
  if (!found.cluster) return json;
  const Cluster& cluster = *found.cluster;
  json.update({{"library", cluster.rules().flag},
               {"hosts", cluster.hosts},
               {"nodes", cluster.node_count()},
               {"ranks", cluster.ranks()},
               {"data_type", found.type.name},
               {"settings", cluster.context->settings.used},
               {"ignored_settings", cluster.context->settings.ignored}});
  if (cluster.rules().is_rccl()) {
    json["recognised"] = describe_recognition(cluster.first());
    json["tuning"] = rccl::tuning_index(cluster.first());
  }
  add_devices(cluster.first().view, json);
  json.update(describe_outcome(found, cluster, found.bounds.bandwidth));
  json["costs"] = describe_costs(CostModel(cluster));
  if (found.before) json["before"] = describe_outcome(found, *found.before, found.bound_before);
  if (found.optimized) {
    json["optimized"] = describe_outcome(found, found.optimized->cluster, found.bounds.bandwidth);
    json["optimized"].update({{"improved", found.optimized->is_ours},
                              {"keeps_rails", found.optimized->keeps_rails},
                              {"files", found.graph_files}});
  }
  return json;
}

// Writes each member on a line of its own, down to a depth of `levels`.
void write_value(const Json& json, int levels, int indent, std::ostream& out) {
  // Names from a file need not be UTF-8.
  const auto flat = [](const Json& value) {
    return value.dump(-1, ' ', true, Json::error_handler_t::replace);
  };
  if (levels == 0 || !json.is_structured() || json.empty() ||
      (json.is_array() && !json.front().is_structured())) {
    out << flat(json);
    return;
  }
  const char* separator = json.is_array() ? "[" : "{";
  for (const auto& member : json.items()) {
    out << std::exchange(separator, ",") << '\n' << std::string(indent + 2, ' ');
    if (json.is_object()) out << flat(member.key()) << ": ";
    write_value(member.value(), json.is_array() ? 0 : levels - 1, indent + 2, out);
  }
  out << '\n' << std::string(indent, ' ') << (json.is_array() ? ']' : '}');
}

// Rings and trees grow with the job, so only one channel is held in memory at a time.
template <class Row>
void write_by_channel(const Cluster& cluster, std::string_view key, Row row, std::ostream& out) {
  out << ",\n  \"" << key << "\": [";
  fmt::memory_buffer text;
  for (int channel = 0; channel < std::ssize(cluster.channels); ++channel) {
    text.clear();
    fmt::format_to(fmt::appender(text), "{}\n    [{}]", channel > 0 ? "," : "",
                   fmt::join(row(channel), ","));
    out.write(text.data(), text.size());
  }
  out << "\n  ]";
}

void write_connections(const Cluster& cluster, bool with_transports, std::ostream& out) {
  const auto write_rings = [&](std::string_view key, auto value) {
    const auto row = [&](int channel) { return transformed(ring_edges(cluster, channel), value); };
    write_by_channel(cluster, key, row, out);
  };
  const auto write_trees = [&](std::string_view key, auto at_root, auto value) {
    const auto row = [&](int channel) {
      std::vector by_rank(cluster.ranks(), at_root);
      for (const Edge& edge : tree_edges(cluster, channel)) by_rank[edge.from.rank] = value(edge);
      return by_rank;
    };
    write_by_channel(cluster, key, row, out);
  };
  write_rings("rings", [](const Edge& edge) { return edge.from.rank; });
  write_trees("trees", -1, [](const Edge& edge) { return edge.to.rank; });
  if (!with_transports) return;
  const auto transport = [](const Edge& edge) { return '"' + describe(edge) + '"'; };
  write_rings("ring_transports", transport);
  write_trees("tree_transports", std::string("null"), transport);
}

}  // namespace

void write_json(const Exploration& found, bool with_detail, std::ostream& out) {
  const Json json = describe_exploration(found);
  const char* separator = "{";
  for (const auto& member : json.items()) {
    out << std::exchange(separator, ",") << "\n  \"" << member.key() << "\": ";
    write_value(member.value(), 4, 2, out);
  }
  if (found.cluster) write_connections(*found.cluster, with_detail, out);
  out << "\n}\n";
}

}  // namespace ringside::topology
