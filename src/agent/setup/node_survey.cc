#include "agent/setup/node_survey.h"

#include <fmt/format.h>

#include <map>
#include <sstream>

#include "storage/segment.h"
#include "topology/input/overlay.h"
#include "topology/input/pci_acs.h"
#include "topology/input/this_machine.h"
#include "topology/input/topology_file.h"

namespace ringside {
namespace {

// NCCL reads it if NCCL_TOPO_FILE is not set.
constexpr std::string_view kHypervisorsTopologyFile =
    "/var/run/nvidia-topologyd/virtualTopology.xml";

std::string as_topology_file(const topology::Machine& machine) {
  std::ostringstream text;
  write_topology_file(machine, text);
  return text.str();
}

std::uint64_t fingerprint_of(topology::Machine machine) {
  const auto numbering = [] {
    return [numbers = std::map<std::uint64_t, std::int64_t>()](std::uint64_t id) mutable {
      return numbers.emplace(id, numbers.size()).first->second;
    };
  };
  auto guid_number = numbering();
  auto card_number = numbering();
  const auto renumber = [&](topology::BusId& bus) {
    if (bus != topology::kNoBus) bus = card_number(bus >> 4) << 4 | (bus & 0xf);
  };
  for (topology::Part* part : parts_of(machine)) {
    renumber(part->bus);
    std::ranges::for_each(part->sideways, renumber);
    for (topology::Port& port : part->ports) {
      port.guid = guid_number(port.guid);
      if (!port.gpu_direct) port.name.clear();
    }
    if (!part->gpu) continue;
    for (topology::FabricLink& link : part->gpu->fabric) renumber(link.peer);
  }
  std::uint64_t hash = machine.is_virtual ? 1 : 0;
  for (const unsigned char byte : as_topology_file(machine)) hash = hash_pair(hash, byte);
  return hash | 1;
}

// The modules are those that NCCL looks for. Only NVIDIA's open driver has DMA-BUF.
PeerMemory find_peer_memory() {
  for (const char* module :
       {"/sys/kernel/mm/memory_peers/nv_mem", "/sys/kernel/mm/memory_peers/nv_mem_nc",
        "/sys/module/nvidia_peermem"}) {
    if (access(module, F_OK) == 0) return PeerMemory::kModule;
  }
  const std::optional<std::string> taint = read_file("/sys/module/nvidia/taint");
  if (!taint) return PeerMemory::kUnknown;
  const bool is_proprietary = taint->find('P') != std::string::npos;
  return is_proprietary ? PeerMemory::kNone : PeerMemory::kOnlyDmaBuf;
}

void list_devices(const topology::Machine& machine,
                  const std::vector<topology::RdmaPort>& rdma_ports, NodeSurvey& node) {
  const auto add = [&](NodeDevice device, const Path& link) {
    std::error_code not_in_sysfs;
    device.serial = node.devices.size();
    device.redirected_at =
        topology::redirecting_port(std::filesystem::canonical(link, not_in_sysfs));
    node.devices.put(std::move(device));
  };
  for (const topology::Part* part : parts_of(machine)) {
    if (part->kind != topology::Part::Kind::kGpu) continue;
    const std::string name = topology::describe_bus_id(part->bus);
    const Path link = Path("/sys/bus/pci/devices") / name;
    add({0, DeviceKind::kGpu, name, 0, -1, std::string(trim(read_text(link / "local_cpulist"))),
         ""},
        link);
  }
  for (const DeviceKind kind : {DeviceKind::kRdmaPort, DeviceKind::kDeadAdapter}) {
    for (const topology::RdmaPort& port : rdma_ports) {
      if ((port.dev >= 0) != (kind == DeviceKind::kRdmaPort)) continue;
      add({0, kind, port.adapter, port.number, port.dev, "", ""},
          Path("/sys/class/infiniband") / port.adapter / "device");
    }
  }
}

}  // namespace

NodeSurvey survey_node(const LibraryUser& user) {
  NodeSurvey node;
  NodeFacts& record = node.facts;
  record.cores = count_cores(parse_cpu_list(read_text("/sys/devices/system/cpu/online")));
  record.peer_memory = find_peer_memory();
  const ProcessSetup setup = survey_process(user);
  const auto setting = [&](std::string_view name) {
    return setup.find(user.identity.environment, name);
  };
  try {
    // Like the libraries, we go without a file that is not there.
    const Path named = setting("NCCL_TOPO_FILE").value_or(kHypervisorsTopologyFile);
    const std::optional<std::string> text = read_file(path_seen_by(user.pid, named));
    topology::Inventory found =
        topology::take_inventory(setting("NCCL_SOCKET_IFNAME").value_or(""));
    topology::Machine machine = found.machine;
    if (text) {
      record.topology_file = named;
      machine = topology::read_topology_text(named, *text);
      if (gpus_of(found.machine).empty() && !gpus_of(machine).empty()) {
        // Only the file can say what is there, and its ports are numbered in its own way.
        found.rdma_ports.clear();
      } else {
        machine = lay_over(machine, found.machine);
      }
    }
    machine.is_virtual = found.machine.is_virtual;
    record.is_virtual = machine.is_virtual ? 1 : 0;
    list_devices(machine, found.rdma_ports, node);
    if (gpus_of(machine).empty()) throw std::runtime_error("no GPU's driver answered");
    record.topology = make_segment(as_topology_file(machine));
    record.fingerprint = fingerprint_of(std::move(machine));
  } catch (const std::runtime_error& error) {
    record.problem = error.what();
  }
  return node;
}

int count_cores(const CpuSet& cpus) {
  CpuSet counted;
  int cores = 0;
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) {
    if (!cpus[cpu] || counted[cpu]) continue;
    ++cores;
    counted |= parse_cpu_list(
        read_text(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)));
  }
  return cores;
}

}  // namespace ringside
