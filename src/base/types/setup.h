// A node's hardware, and how a process is set up on it.
#pragma once

#include <cstdint>
#include <string>

#include "base/environment.h"
#include "base/types/collectives.h"
#include "base/types/table.h"

namespace ringside {

// How an RDMA adapter can get at the memory of NVIDIA's GPUs.
enum class PeerMemory : std::uint8_t { kUnknown, kModule, kOnlyDmaBuf, kNone };

struct NodeFacts {
  // The same for nodes that differ only in addresses and in the names of their interfaces. 0
  // without a topology.
  std::uint64_t fingerprint = 0;
  // A topology file with all GPUs, active RDMA ports and socket interfaces. It is a segment of its
  // own, so that a reader unpacks one for each fingerprint.
  std::string topology;
  // Of NCCL_TOPO_FILE, if that went into it.
  std::string topology_file;
  // Why there is no topology.
  std::string problem;
  // Not counting their hardware threads.
  std::int32_t cores = 0;
  Flag is_virtual = 0;
  PeerMemory peer_memory = PeerMemory::kUnknown;

  static std::uint64_t key() { return 0; }
  bool operator==(const NodeFacts&) const = default;
};

// kDeadAdapter is an RDMA card of which no port is active.
enum class DeviceKind : std::uint8_t { kUnknown, kGpu, kRdmaPort, kDeadAdapter };

// What can be asked of a node without its topology. Nodes with one fingerprint have their GPUs and
// ports in the same rows.
struct NodeDevice {
  std::uint32_t serial = 0;
  DeviceKind kind = DeviceKind::kUnknown;
  // A GPU's bus id, or an adapter's name.
  std::string name;
  // On its adapter.
  std::int32_t port = 0;
  // The port's number in the topology.
  std::int32_t dev = -1;
  // Of a GPU's NUMA node, as "0-7,16-23".
  std::string near_cpus;
  // The port of a PCI switch above it whose ACS sends peer traffic to the CPU.
  std::string redirected_at;

  std::uint64_t key() const { return serial; }
  bool operator==(const NodeDevice&) const = default;
};

struct NodeSurvey {
  NodeFacts facts;
  Table<NodeDevice> devices;

  bool operator==(const NodeSurvey&) const = default;
};

// Of a process that uses NCCL or RCCL.
struct ProcessSetup {
  Flag has_read_files = 0;
  // The library's two configuration files, and the settings that it takes from each, in the form of
  // a kept environment (base/kept_settings.h).
  std::string user_file;
  std::string user_settings;
  std::string system_file;
  std::string system_settings;

  // As seen while a communicator was open.
  Flag has_seen_network = 0;
  Flag opened_rdma = 0;
  Flag sees_rdma_devices = 0;
  Flag loaded_verbs = 0;
  // The file name of a network plugin that it has loaded.
  std::string network_plugin;

  // Where any of its threads may run, as "0-7,16-23", and how many cores that is; 0 if unknown.
  std::string cpus;
  std::int32_t cores = 0;

  // The library's files take precedence here, because it copies their settings to the environment.
  std::optional<std::string_view> find(std::string_view environment, std::string_view name) const {
    for (const std::string_view entries : {{user_settings}, {system_settings}, environment}) {
      if (const auto value = find_setting(entries, name)) return value;
    }
    return std::nullopt;
  }

  static std::uint64_t key() { return 0; }
  bool operator==(const ProcessSetup&) const = default;
};

}  // namespace ringside
