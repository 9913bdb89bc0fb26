// What differs between NCCL 2.28.9, 2.30.7 and 2.32.7, and RCCL 2.28.3 and 2.30.4, apart from the
// tuning constants in cost/ and the rules in rccl/.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.h"
#include "topology/vocabulary.h"

namespace ringside::topology {

// Each vendor's releases are in order.
enum class Library { kNccl228, kNccl230, kNccl232, kRccl228, kRccl230 };

// The defaults are NCCL 2.28's.
struct Rules {
  Library library = Library::kNccl228;
  std::string_view flag = "nccl-2.28";
  std::string_view name = "NCCL 2.28";
  std::string_view fabric = "NVLink";
  int first_version = 0;  // The lowest version code that these rules are the nearest for.
  // The architectures for which the library has rules of their own that Ringside lacks.
  std::string_view unmodelled_gpus;

  // Reading a machine.
  // NCCL rebuilds a topology file from each rank's view of it, and so merges a card's ports again.
  bool rebuilds_files = true;
  int max_merged_ports = 4;
  int max_devices = kMostDevices;  // The limit is for GPUs and for NICs separately.
  int max_host_elements = 256;     // The limit on XML elements for one host.
  // NCCL 2.30 has one vertex for a GPU and another for its rank. A path is then one hop longer for
  // each end that is a GPU, and GPUs outside a rank's group still count in maxBw and totalBw.
  bool separates_rank_from_device = false;
  // If false, all AMD CPUs have one speed between sockets, and Xeon 6 that of Sapphire Rapids.
  bool knows_newer_cpus = false;
  // A port that the network plugin gave no rail or plane gets them from its card.
  bool derives_rails_and_planes = false;

  // Paths.
  bool has_nvb = true;                 // A path may pass through one GPU between two others.
  PathType nvb_type = PathType::kNvb;  // The type of such a path.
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
  bool searches_with_idle_nics = false;  // NICs set the speeds even if the job is on one node.
  // If false, the first speed allows for the mean load on a GPU's links.
  bool starts_from_busiest_gpu = false;
  bool scatters_nics_without_cross_nic = true;
  bool breaks_ties_by_fabric_hops = false;
  // With fewer channels than NICs, an odd count does not replace an even one of equal bandwidth.
  bool prefers_even_channel_counts = false;
  bool knows_rails_and_planes = false;
  bool tries_all_nic_paths_before_hopper = false;
  // If false, the fallback graph uses the first NIC at both ends.
  bool falls_back_to_own_nics = false;

  // The whole job.
  // topo_expl initialises unlike the library, and is the only reference for RCCL 2.28 on the GPUs
  // that have no tuning table of their own.
  bool follows_topo_expl = false;
  bool single_node_keeps_all_rings = false;
  // A graph of over 16 channels may be used without its duplicate.
  bool skips_duplicating_large_graphs = false;

  // Choosing.
  // Counts the revisions of Blackwell's search speeds, bandwidth limits and corrections.
  int blackwell_revision = 0;
  bool mixes_generations_in_ll128 = false;  // This holds from Hopper on.
  bool halves_threads_of_slow_rings = true;
  // PAT is rated at the lower of its graph's two bandwidths, and takes channels by size.
  bool sizes_pat_like_trees = false;
  // RCCL has other tuning tables and fixed rules for gfx950 and gfx12, and no MSCCL.
  bool has_retuned_rccl = false;
  // RCCL has DDA, a hierarchical AllGather and a direct ReduceScatter.
  bool has_more_shortcuts = false;
  bool ll128_is_on_request = false;  // RCCL lets NCCL_PROTO turn it on for an unknown machine.

  bool is_rccl() const { return library >= Library::kRccl228; }
};

const Rules& rules_of(Library library);
// `version` is a code such as 22809, or 0 if it is unknown.
Library nearest_library(bool is_rccl, int version);
std::optional<Library> library_named(std::string_view flag);
std::vector<std::string> library_flags();

// "NVL" is "XGMI" to RCCL.
std::string_view name_of(PathType type, const Rules& rules);
std::optional<PathType> path_type_named(std::string_view name, const Rules& rules);

// RCCL rates all its GPUs as capability 60.
int capability_of(const Gpu& gpu);
// These are the GB/s of one NVLink or xGMI link, and of the link between two CPUs.
float fabric_bandwidth(const Gpu& gpu);
float socket_bandwidth(const Cpu& cpu, const Rules& rules);

// The bandwidths per channel that the search tries, fastest first.
std::span<const float> search_speeds(const Rules& rules, int capability, bool with_network);

}  // namespace ringside::topology
