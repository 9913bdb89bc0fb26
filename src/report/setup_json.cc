#include "report/setup_json.h"

#include <nlohmann/json.hpp>

#include "analysis/setup/setup.h"

namespace ringside {
namespace {

using Json = nlohmann::ordered_json;

Json describe_node(const JobSetup& setup, const JobNode& node) {
  Json json = {{"host", node.host}, {"ranks", setup.job().numbers_of(node.ranks)}};
  if (node.survey != nullptr && !node.survey->facts.topology_file.empty()) {
    json["topology_file"] = node.survey->facts.topology_file;
  }
  const topology::Machine* machine = setup.machine_of(node);
  if (machine == nullptr) {
    json["problem"] = node.problem;
  } else {
    json["kind"] = node.kind;
  }
  return json;
}

Json describe_node_kind(const NodeKind& kind) {
  Json json = {{"gpus", Json::array()}, {"nics", Json::array()}};
  for (const topology::Part* part : gpus_of(kind.machine)) {
    json["gpus"].push_back({{"bus_id", topology::describe_bus_id(part->bus)},
                            {"architecture", architecture_of(*part->gpu)}});
  }
  for (const topology::Part* part : parts_of(kind.machine)) {
    for (const topology::Port& port : part->ports) {
      json["nics"].push_back({{"name", port.name}, {"bandwidth", port.bandwidth()}});
    }
  }
  return json;
}

}  // namespace

void add_setup(const Job& job, Json& json) {
  const JobSetup setup(job);
  json["nodes"] = Json::array();
  json["node_kinds"] = Json::array();
  for (const NodeKind& kind : setup.kinds()) json["node_kinds"].push_back(describe_node_kind(kind));
  for (const JobNode& node : setup.nodes()) {
    json["nodes"].push_back(describe_node(setup, node));
    for (const RankIndex index : node.ranks) {
      const Process& process = *job.ranks[index].process;
      Json& rank = json["ranks"][index];
      rank["network"] = name_of(network_of(process, node.survey));
      rank["cpus"] = process.setup.cpus.empty() ? Json() : Json(process.setup.cpus);
      Json& settings = rank["library_settings"] = Json::object();
      for (const LibrarySetting& setting : library_settings_of(process)) {
        settings[std::string(setting.name)] = {
            {"value", setting.value}, {"source", setting.file.empty() ? "variable" : setting.file}};
      }
    }
  }
}

}  // namespace ringside
