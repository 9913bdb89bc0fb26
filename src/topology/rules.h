// All that differs between the libraries, outside their cost figures, as named rules. They were
// read from the sources of NCCL 2.28.9, NCCL 2.30.7 and RCCL 2.28.3.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.h"
#include "topology/vocabulary.h"

namespace ringside::topology {

enum class Library { kNccl228, kNccl230, kRccl228 };

// The defaults are NCCL 2.28's.
struct Rules {
  Library library = Library::kNccl228;
  std::string_view flag = "nccl-2.28";
  std::string_view name = "NCCL 2.28";
  std::string_view fabric = "NVLink";

  // Reading a machine.
  // NCCL rebuilds a file from each rank's view of it, and merges the ports of a card again.
  bool rebuilds_files = true;
  int most_merged_ports = 4;
  int most_devices = kMostDevices;  // GPUs, and as many NICs, in one file.
  int most_host_elements = 256;     // Of the XML that describes one host.
  // A GPU is a device plus a rank behind it. Each end of a path costs a hop more, and devices
  // outside a rank's group still count towards the search's bounds.
  bool separates_rank_from_device = false;

  // Paths.
  bool gpus_relay = true;  // One GPU may stand between two others (NVB).
  // Otherwise the fewest hops win, and then the widest.
  bool prefers_nearest_path_type = false;
  // Otherwise peer access stops at the PCI switch, except for a pair of GPUs on an AMD CPU.
  bool peers_across_cpus = false;
  bool prefers_nics_to_slow_peers = true;
  bool c2c_reaches_only_nearest_nics = false;
  PathType gpu_direct_level = PathType::kPxb;
  PathType c2c_gpu_direct_distance = PathType::kC2c;  // What a P2C path counts as.
  bool old_gpus_send_directly = false;  // Before Ampere, NCCL does only if a GPU has NVLinks.
  PathType farthest_pxn_relay = PathType::kP2c;
  bool pxn_relay_needs_gpu_direct = false;
  bool numbers_gpus_among_neighbours = false;  // When GPUs that share NICs each pick their first.

  // Search.
  int most_channels = 64;
  bool breaks_ties_by_fabric_hops = false;
  bool knows_rails_and_planes = false;
  bool tries_all_nic_paths_before_hopper = false;
  bool falls_back_to_own_nics = false;  // The end GPUs' own. Otherwise the first NIC.

  // The whole job.
  bool lone_node_keeps_rings_without_trees = false;
  bool runs_large_graphs_once = false;  // Those of over 16 channels. Otherwise each runs twice.

  // Choosing.
  bool has_retuned_blackwell = false;       // Other speeds, ceilings and NVLS channels.
  bool mixes_generations_in_ll128 = false;  // From Hopper on.

  bool is_rccl() const { return library == Library::kRccl228; }
};

const Rules& rules_of(Library library);
std::optional<Library> library_named(std::string_view flag);
std::vector<std::string> library_flags();

// "NVL" is "XGMI" to RCCL.
std::string_view name_of(PathType type, const Rules& rules);
std::optional<PathType> path_type_named(std::string_view name, const Rules& rules);

// RCCL rates all its GPUs as capability 60.
int capability_of(const Gpu& gpu);
// GB/s of one NVLink or xGMI link, and between two CPUs.
float fabric_bandwidth(const Gpu& gpu);
float socket_bandwidth(const Cpu& cpu);

// The bandwidths per channel that the search tries, fastest first.
std::span<const float> search_speeds(const Rules& rules, int capability, bool with_network);

}  // namespace ringside::topology
