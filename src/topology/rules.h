// What differs between NCCL 2.28.9, NCCL 2.30.7 and RCCL 2.28.3, apart from the tuning constants in
// cost/ and the rules in rccl/.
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
  // NCCL rebuilds a topology file from each rank's view of it, and so merges a card's ports again.
  bool rebuilds_files = true;
  int max_merged_ports = 4;
  int max_devices = kMostDevices;  // The limit is for GPUs and for NICs separately.
  int max_host_elements = 256;     // The limit on XML elements for one host.
  // NCCL 2.30 has one vertex for a GPU and another for its rank. A path is then one hop longer for
  // each end that is a GPU, and GPUs outside a rank's group still count in maxBw and totalBw.
  bool separates_rank_from_device = false;

  // Paths.
  bool has_nvb = true;  // A path may pass through one GPU between two others.
  // If false, the path with the fewest hops wins, and then the widest.
  bool prefers_nearest_path_type = false;
  // If false, P2P stops at PXB, except on a node of two GPUs with an AMD CPU.
  bool p2p_crosses_cpus = false;
  bool prefers_nics_to_slow_p2p = true;
  bool c2c_reaches_only_nearest_nics = false;
  PathType gpu_direct_level = PathType::kPxb;
  PathType c2c_gpu_direct_distance = PathType::kC2c;  // GPUDirect takes P2C as this type.
  // If false, a GPU before Ampere needs NVLinks to send with GPUDirect.
  bool old_gpus_send_directly = false;
  PathType farthest_pxn_relay = PathType::kP2c;
  bool pxn_relay_needs_gpu_direct = false;
  // A GPU's first NIC follows from its device number modulo the number of GPUs that share NICs.
  bool numbers_gpus_among_neighbours = false;

  // Search.
  int max_channels = 64;
  bool breaks_ties_by_fabric_hops = false;
  bool knows_rails_and_planes = false;
  bool tries_all_nic_paths_before_hopper = false;
  // If false, the fallback graph uses the first NIC at both ends.
  bool falls_back_to_own_nics = false;

  // The whole job.
  bool single_node_keeps_all_rings = false;
  // A graph of over 16 channels may be used without its duplicate.
  bool skips_duplicating_large_graphs = false;

  // Choosing.
  // Blackwell has other search speeds, bandwidth limits and NVLS channel counts.
  bool has_retuned_blackwell = false;
  bool mixes_generations_in_ll128 = false;  // This holds from Hopper on.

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
// These are the GB/s of one NVLink or xGMI link, and of the link between two CPUs.
float fabric_bandwidth(const Gpu& gpu);
float socket_bandwidth(const Cpu& cpu);

// The bandwidths per channel that the search tries, fastest first.
std::span<const float> search_speeds(const Rules& rules, int capability, bool with_network);

}  // namespace ringside::topology
