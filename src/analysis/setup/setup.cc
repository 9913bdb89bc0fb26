#include "analysis/setup/setup.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "topology/input/topology_file.h"

namespace ringside {
namespace {

// Bounds the work for a job whose nodes all differ.
constexpr std::size_t kMostNodeKinds = 256;

topology::Machine unpack_machine(const Node& survey, std::string_view host) {
  topology::Machine machine =
      topology::read_topology_text(std::string(host), survey.topology_xml());
  machine.is_virtual = survey.facts.is_virtual != 0;
  return machine;
}

const NodeDevice* find_gpu_device(const Node& survey, std::string_view bus_id) {
  const auto found = std::ranges::find_if(survey.devices, [&](const NodeDevice& device) {
    return device.kind == DeviceKind::kGpu && device.name == bus_id;
  });
  return found != survey.devices.end() ? &*found : nullptr;
}

topology::Part* find_gpu_part(topology::Machine& machine, std::string_view bus_id) {
  for (topology::Part* part : parts_of(machine)) {
    if (part->kind == topology::Part::Kind::kGpu && part->bus == topology::parse_bus_id(bus_id)) {
      return part;
    }
  }
  return nullptr;
}

bool has_topology(const Node* survey) {
  return survey != nullptr && survey->facts.fingerprint != 0;
}

// Ranks whose bus ids are not known are taken to have the first GPUs.
void keep_gpus_of(const std::vector<const Rank*>& ranks, topology::Machine& machine) {
  std::map<const topology::Part*, topology::Gpu> kept;
  std::set<int> devs;
  const std::vector<const topology::Part*> described = gpus_of(machine);
  for (const Rank* rank : ranks) {
    const topology::Part* part = !rank->bus_id.empty() ? find_gpu_part(machine, rank->bus_id)
                                 : kept.size() < described.size() ? described[kept.size()]
                                                                  : nullptr;
    if (part == nullptr || kept.contains(part)) {
      throw std::runtime_error("it has more ranks than GPUs are known");
    }
    std::optional<topology::Gpu> gpu = part->gpu;
    // Where each rank has an agent, each may be shown only its own GPU.
    if (!gpu && has_topology(rank->process->node.get())) {
      topology::Machine own = unpack_machine(*rank->process->node, machine.name);
      if (const topology::Part* same = find_gpu_part(own, rank->bus_id)) gpu = same->gpu;
    }
    if (!gpu) throw std::runtime_error("the driver did not describe a GPU of the job");
    gpu->rank = static_cast<int>(kept.size());
    while (!devs.insert(gpu->dev).second) ++gpu->dev;
    kept[part] = *gpu;
  }
  for (topology::Part* part : parts_of(machine)) {
    part->gpu = kept.contains(part) ? std::optional(kept[part]) : std::nullopt;
  }
}

template <class Predicate>
topology::Machine with_ports(topology::Machine machine, Predicate is_kept) {
  for (topology::Part* part : parts_of(machine)) {
    std::erase_if(part->ports, [&](const topology::Port& port) { return !is_kept(port); });
  }
  remove_parts(machine, [](const topology::Part& part) {
    return (part.kind == topology::Part::Kind::kNic && part.ports.empty()) ||
           (part.kind == topology::Part::Kind::kBridge && part.parts.empty());
  });
  return machine;
}

topology::Variables modelled_variables(const Process& process) {
  topology::Variables variables;
  for (const LibrarySetting& setting : library_settings_of(process)) {
    variables.emplace(setting.name, setting.value);
  }
  // The machine's ports and topology already reflect these.
  for (const char* name :
       {"NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME", "NCCL_TOPO_FILE"}) {
    variables.erase(name);
  }
  return variables;
}

}  // namespace

// All that distinguishes one kind of node from another, found without parsing a topology.
struct JobSetup::Recipe {
  // Its machines are not filled in yet.
  NodeKind kind;
  // One for each GPU.
  std::vector<const Rank*> ranks;
  // The RDMA ports in use.
  std::set<int> devs;
  std::string key;
};

JobSetup::JobSetup(const Job& job) : job_(job), places_(job.ranks.size()) {
  find_nodes();
  std::map<std::string, std::pair<int, std::string>> kind_or_problem;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    JobNode& node = nodes_[index];
    std::pair<int, std::string>* outcome = nullptr;
    try {
      const Recipe recipe = recipe_for(node);
      if (!kind_or_problem.contains(recipe.key)) {
        if (kind_or_problem.size() == kMostNodeKinds) {
          throw std::runtime_error(
              fmt::format("the job has over {} kinds of node", kMostNodeKinds));
        }
        outcome = &kind_or_problem[recipe.key];
        kinds_.push_back(make_kind(node, recipe));
        outcome->first = static_cast<int>(kinds_.size()) - 1;
      }
      std::tie(node.kind, node.problem) = kind_or_problem[recipe.key];
    } catch (const std::runtime_error& error) {
      node.problem = error.what();
      if (outcome != nullptr) *outcome = {-1, node.problem};
    }
    if (node.kind >= 0) kinds_[node.kind].nodes.push_back(index);
  }
}

void JobSetup::find_nodes() {
  std::map<std::pair<std::string_view, std::string_view>, int> index_of;
  for (RankIndex rank = 0; rank < std::ssize(job_.ranks); ++rank) {
    const Process& process = *job_.ranks[rank].process;
    if (!uses_gpu_library(process)) continue;
    const std::string_view id = process.setup.find(process.environment, "NCCL_HOSTID").value_or("");
    const auto [entry, is_new] = index_of.try_emplace({process.host, id}, nodes_.size());
    if (is_new) nodes_.emplace_back().host = process.host;
    JobNode& node = nodes_[entry->second];
    node.ranks.push_back(rank);
    if (!has_topology(node.survey) && process.node) node.survey = process.node.get();
    places_[rank].node = entry->second;
  }
}

JobSetup::Recipe JobSetup::recipe_for(const JobNode& node) {
  if (node.survey == nullptr) throw std::runtime_error("it was not recorded");
  if (!has_topology(node.survey)) throw std::runtime_error(node.survey->facts.problem);
  const Process& first = *job_.ranks[node.ranks.front()].process;
  Recipe recipe;
  NodeKind& kind = recipe.kind;
  kind.network = network_of(first, node.survey);
  const bool may_use_rdma = kind.network != Network::kSockets && !disables_rdma(first);
  const std::vector<const NodeDevice*> first_ports = active_ports(*node.survey, &first);
  for (const RankIndex index : node.ranks) {
    const Rank& rank = job_.ranks[index];
    const std::vector<const NodeDevice*> ports = active_ports(*node.survey, rank.process);
    kind.ranks_choose_ports = kind.ranks_choose_ports || ports != first_ports;
    for (const NodeDevice* port : ports) {
      if (may_use_rdma) recipe.devs.insert(port->dev);
    }
    const auto same_gpu = std::ranges::find_if(recipe.ranks, [&](const Rank* other) {
      return !rank.bus_id.empty() && other->bus_id == rank.bus_id;
    });
    places_[index].gpu = static_cast<int>(same_gpu - recipe.ranks.begin());
    if (same_gpu != recipe.ranks.end()) continue;
    recipe.ranks.push_back(&rank);
    const NodeDevice* gpu = find_gpu_device(*node.survey, rank.bus_id);
    if (gpu == nullptr && !rank.bus_id.empty()) {
      throw std::runtime_error(fmt::format("GPU {} was not found", rank.bus_id));
    }
    const Node* own = rank.process->node.get();
    recipe.key += fmt::format("{}@{:x} ", gpu != nullptr ? std::to_string(gpu->serial) : "",
                              (has_topology(own) ? own : node.survey)->facts.fingerprint);
  }

  // Only Mellanox adapters are known to need nvidia_peermem or DMA-BUF.
  const PeerMemory peer_memory = node.survey->facts.peer_memory;
  kind.lacks_peer_memory =
      first.vendor == Vendor::kNccl && !recipe.devs.empty() &&
      std::ranges::all_of(first_ports, [](auto* port) { return port->name.starts_with("mlx"); }) &&
      (peer_memory == PeerMemory::kNone || (peer_memory == PeerMemory::kOnlyDmaBuf &&
                                            numeric_setting(first, "NCCL_DMABUF_ENABLE") == 0));
  kind.variables = modelled_variables(first);
  topology::Context& context = kind.context;
  context.rules =
      rules_of(topology::nearest_library(first.vendor == Vendor::kRccl, first.library_version));
  context.settings = read_settings(kind.variables, context.rules);
  recipe.key += fmt::format("{:x} {} {} {} {} {}", node.survey->facts.fingerprint,
                            context.rules.flag, name_of(kind.network), kind.lacks_peer_memory,
                            kind.ranks_choose_ports, fmt::join(recipe.devs, ","));
  for (const auto& [name, value] : context.settings.used) {
    recipe.key += fmt::format(" {}={}", name, value);
  }
  return recipe;
}

NodeKind JobSetup::make_kind(const JobNode& node, const Recipe& recipe) const {
  NodeKind kind = recipe.kind;
  topology::Machine machine = unpack_machine(*node.survey, node.host);
  keep_gpus_of(recipe.ranks, machine);
  if (has_amd_gpus(machine) != kind.context.rules.is_rccl()) {
    throw std::runtime_error(fmt::format("{} does not drive its GPUs", kind.context.rules.name));
  }
  const std::size_t active = active_ports(*node.survey).size();
  // As recorded, the RDMA ports are those that offer GPUDirect.
  if (!recipe.devs.empty() && recipe.devs.size() < active) {
    kind.unfiltered =
        with_ports(machine, [](const topology::Port& port) { return port.gpu_direct; });
  }
  const bool has_files_ports = active == 0 && !node.survey->facts.topology_file.empty();
  kind.machine = with_ports(machine, [&](const topology::Port& port) {
    return recipe.devs.empty() ? has_files_ports || !port.gpu_direct
                               : recipe.devs.contains(port.dev);
  });
  for (topology::Part* part : parts_of(kind.machine)) {
    for (topology::Port& port : part->ports) {
      port.gpu_direct = port.gpu_direct && !kind.lacks_peer_memory;
    }
  }
  return kind;
}

const JobNode* JobSetup::node_of(RankIndex rank) const {
  return places_[rank].node >= 0 ? &nodes_[places_[rank].node] : nullptr;
}

const topology::Machine* JobSetup::machine_of(const JobNode& node) const {
  return node.kind >= 0 ? &kinds_[node.kind].machine : nullptr;
}

const NodeDevice* JobSetup::gpu_device_of(RankIndex rank) const {
  const JobNode* node = node_of(rank);
  if (node == nullptr || node->survey == nullptr) return nullptr;
  return find_gpu_device(*node->survey, job_.ranks[rank].bus_id);
}

}  // namespace ringside
