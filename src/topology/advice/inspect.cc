#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "topology/advice/check_fabric.h"
#include "topology/advice/check_speeds.h"
#include "topology/advice/observations.h"
#include "topology/advice/remarks.h"

namespace ringside::topology {
namespace {

// Rings this near their bound have nothing to gain from a link outside its cut.
constexpr double kAtTheBound = 0.95;

std::optional<Observation> what_it_lacks(const Machine& machine) {
  int bare_gpus = 0;
  int bare_nics = 0;
  int unknown = 0;
  for (const Part* part : parts_of(machine)) {
    bare_gpus += part->kind == Part::Kind::kGpu && !part->gpu ? 1 : 0;
    bare_nics += part->kind == Part::Kind::kNic && part->ports.empty() ? 1 : 0;
    unknown += part->kind == Part::Kind::kOther ? 1 : 0;
  }
  std::vector<std::string> lacks;
  if (bare_gpus > 0) {
    lacks.push_back(fmt::format("the model, rank and NVLink or xGMI links of {} (no <gpu>)",
                                counted(bare_gpus, "GPU")));
  }
  if (bare_nics > 0) {
    lacks.push_back(fmt::format("the name, speed and GPUDirect support of {} (no <net>)",
                                counted(bare_nics, "NIC")));
  }
  if (!gpus_of(machine).empty()) {
    if (lacks.empty()) return std::nullopt;
    return {
        {"incomplete", fmt::format("it lacks {}; those are left out", fmt::join(lacks, ", and "))}};
  }
  if (bare_gpus == 0) {
    lacks.insert(lacks.begin(), unknown == 0 ? "any GPU"
                                             : fmt::format("the kind of {} (no class)",
                                                           counted(unknown, "device")));
  }
  return {{"incomplete", fmt::format("nothing can be predicted, since it lacks {}. The library "
                                     "fills these in when a job starts: run one with "
                                     "NCCL_TOPO_DUMP_FILE=FILE, and give that file",
                                     fmt::join(lacks, ", and "))}};
}

// Hypervisors put devices on bus 0, or each in a PCI domain of its own. Grace also uses domains.
std::optional<Observation> flattened_tree(const Machine& machine) {
  int gpus = 0;
  int ports = 0;
  bool offers_gpu_direct = false;
  bool looks_virtual = true;
  for (const Part& cpu : machine.cpus) {
    for (const Part& part : cpu.parts) {
      if (!part.parts.empty()) return std::nullopt;
      ports += part.ports.size();
      offers_gpu_direct = offers_gpu_direct || std::ranges::any_of(part.ports, &Port::gpu_direct);
      if (!part.gpu) continue;
      ++gpus;
      looks_virtual = looks_virtual && ((part.bus >> 12 & 0xff) == 0 || cpu.cpu.numa < 0);
    }
  }
  if (gpus < 2 || !(looks_virtual || machine.is_virtual)) return std::nullopt;
  // The real PCI tree would not enable GPUDirect on NICs that do not support it.
  if (ports > 0 && !offers_gpu_direct) return std::nullopt;
  return {{"flat-pci",
           "every device hangs directly on a CPU, as in a virtual machine that hides its PCI "
           "switches. The library then cannot tell which NIC is near which GPU, and keeps "
           "GPUDirect off; set NCCL_TOPO_FILE to the cloud's topology file"}};
}

// A virtual interface is expected if it is the host's only one: it is a container's, or a bond.
void check_virtual_nics(const Machine& machine, Remarks& remarks) {
  std::map<int, int> ports_of_host;
  for (const Part* part : parts_of(machine)) ports_of_host[part->host] += part->ports.size();
  for (const Part* part : parts_of(machine)) {
    if (part->bus != kNoBus || ports_of_host[part->host] < 2) continue;
    for (const Port& port : part->ports) {
      remarks.add("virtual-nic", port.name + host_suffix(machine, *part),
                  "no PCI device, so perhaps a bridge or tunnel. The library takes each for a wire "
                  "to the other nodes, and so do the figures here. Name the real interfaces in "
                  "NCCL_SOCKET_IFNAME, and dump the topology again");
    }
  }
}

std::vector<Observation> inspect_machine(const Machine& machine,
                                         const std::optional<Cards>& limiting, bool uses_network) {
  Remarks remarks;
  check_fabric(machine, remarks);
  check_speeds(machine, limiting, remarks);
  if (uses_network) check_virtual_nics(machine, remarks);

  std::vector<Observation> observations = remarks.observations();
  if (const auto flat = flattened_tree(machine)) observations.push_back(*flat);
  if (const auto lack = what_it_lacks(machine)) observations.insert(observations.begin(), *lack);
  for (const std::string& caveat : machine.caveats) observations.push_back({"assumed", caveat});
  return observations;
}

}  // namespace

std::vector<Observation> inspect(const Machine& machine) {
  return inspect_machine(machine, std::nullopt, true);
}

std::vector<Observation> inspect(const Cluster& cluster, const Bounds& bounds) {
  const double share = cluster.ranks() > 1 ? cluster.ring.bandwidth() / bounds.bandwidth : 0;
  std::vector<Observation> observations;
  // The plans of a host that the library splits follow each other.
  for (std::size_t next = 0; next < cluster.plans.size();) {
    const NodePlan& first = cluster.plans[next];
    // We do not know which links the rings of RCCL's table take.
    bool can_tell = share >= kAtTheBound;
    Cards cards;
    for (; next < cluster.plans.size() && cluster.plans[next].machine == first.machine; ++next) {
      const NodePlan& plan = cluster.plans[next];
      can_tell = can_tell && plan.ring.source != Graph::Source::kTable;
      cards.merge(limiting_cards(plan, bounds.by_plan[next]));
    }
    for (Observation it :
         inspect_machine(*first.machine, can_tell ? std::optional(cards) : std::nullopt,
                         first.view.uses_network())) {
      it.summary.insert(0, on_machine(cluster, first));
      if (std::ranges::count(observations, it) == 0) observations.push_back(it);
    }
  }
  return observations;
}

std::vector<Observation> compare_hosts(const std::vector<const Machine*>& kinds) {
  std::vector<Observation> observations;
  const auto compare = [&](std::string_view thing, auto count) {
    const Machine* fullest = std::ranges::max(kinds, {}, count);
    for (const Machine* machine : kinds) {
      if (count(machine) == count(fullest)) continue;
      observations.push_back(
          {"unlike-nodes",
           fmt::format("{} has {}, where {} has {}", machine->name, counted(count(machine), thing),
                       fullest->name, count(fullest))});
    }
  };
  compare("GPU", [](const Machine* machine) { return gpus_of(*machine).size(); });
  compare("NIC", [](const Machine* machine) {
    std::size_t ports = 0;
    for (const Part* part : parts_of(*machine)) ports += part->ports.size();
    return ports;
  });
  return observations;
}

}  // namespace ringside::topology
