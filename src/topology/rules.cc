#include "topology/rules.h"

#include <array>

namespace ringside::topology {
namespace {

constexpr Rules nccl_230() {
  Rules rules;
  rules.library = Library::kNccl230;
  rules.flag = "nccl-2.30";
  rules.name = "NCCL 2.30";
  rules.first_version = 23000;
  rules.max_merged_ports = 8;
  rules.separates_rank_from_device = true;
  rules.prefers_nearest_path_type = true;
  rules.c2c_reaches_only_nearest_nics = true;
  rules.gpu_direct_level = rules.c2c_gpu_direct_distance = PathType::kP2c;
  rules.pxn_relay_needs_gpu_direct = true;
  rules.numbers_gpus_among_neighbours = true;
  rules.knows_rails_and_planes = true;
  rules.tries_all_nic_paths_before_hopper = true;
  rules.falls_back_to_own_nics = true;
  rules.blackwell_revision = 1;
  rules.mixes_generations_in_ll128 = true;
  return rules;
}

constexpr Rules nccl_232() {
  Rules rules = nccl_230();
  rules.library = Library::kNccl232;
  rules.flag = "nccl-2.32";
  rules.name = "NCCL 2.32";
  rules.first_version = 23100;
  rules.unmodelled_gpus = "sm_107";
  rules.knows_newer_cpus = true;
  rules.derives_rails_and_planes = true;
  rules.starts_from_busiest_gpu = true;
  rules.scatters_nics_without_cross_nic = false;
  rules.prefers_even_channel_counts = true;
  rules.blackwell_revision = 2;
  rules.halves_threads_of_slow_rings = false;
  rules.sizes_pat_like_trees = true;
  return rules;
}

constexpr Rules rccl_228() {
  Rules rules;
  rules.library = Library::kRccl228;
  rules.flag = "rccl-2.28";
  rules.name = "RCCL 2.28";
  rules.fabric = "xGMI";
  rules.rebuilds_files = false;
  rules.max_devices = 64;
  rules.max_host_elements = 8192;
  rules.has_nvb = false;
  rules.p2p_crosses_cpus = true;
  rules.prefers_nics_to_slow_p2p = false;
  rules.old_gpus_send_directly = true;
  rules.farthest_pxn_relay = PathType::kPxb;
  rules.max_channels = 128;
  rules.searches_with_idle_nics = true;
  rules.breaks_ties_by_fabric_hops = true;
  rules.follows_topo_expl = true;
  rules.single_node_keeps_all_rings = true;
  rules.skips_duplicating_large_graphs = true;
  return rules;
}

constexpr Rules rccl_230() {
  Rules rules = rccl_228();
  rules.library = Library::kRccl230;
  rules.flag = "rccl-2.30";
  rules.name = "RCCL 2.30";
  rules.first_version = 23000;
  rules.unmodelled_gpus = "gfx1151 gfx1250";
  rules.max_merged_ports = 8;
  rules.separates_rank_from_device = true;
  rules.has_nvb = true;
  rules.nvb_type = PathType::kNvl;
  rules.c2c_reaches_only_nearest_nics = true;
  rules.gpu_direct_level = rules.c2c_gpu_direct_distance = PathType::kP2c;
  rules.pxn_relay_needs_gpu_direct = true;
  rules.searches_with_idle_nics = false;
  rules.tries_all_nic_paths_before_hopper = true;
  rules.falls_back_to_own_nics = true;
  rules.follows_topo_expl = false;
  rules.has_retuned_rccl = true;
  rules.has_more_shortcuts = true;
  rules.ll128_is_on_request = true;
  return rules;
}

// In the order of Library.
constexpr std::array kRules = {Rules{}, nccl_230(), nccl_232(), rccl_228(), rccl_230()};

struct Speeds {
  std::vector<float> inside;
  std::vector<float> with_network;
};

}  // namespace

const Rules& rules_of(Library library) { return kRules[index_of(library)]; }

Library nearest_library(bool is_rccl, int version) {
  Library nearest = is_rccl ? Library::kRccl228 : Library::kNccl228;
  for (const Rules& rules : kRules) {
    if (rules.is_rccl() == is_rccl && rules.first_version <= version) nearest = rules.library;
  }
  return nearest;
}

std::optional<Library> library_named(std::string_view flag) {
  for (const Rules& rules : kRules) {
    if (rules.flag == flag) return rules.library;
  }
  return std::nullopt;
}

std::vector<std::string> library_flags() {
  std::vector<std::string> flags;
  flags.reserve(kRules.size());
  for (const Rules& rules : kRules) flags.emplace_back(rules.flag);
  return flags;
}

std::string_view name_of(PathType type, const Rules& rules) {
  return type == PathType::kNvl && rules.is_rccl() ? "XGMI" : kPathTypeNames[index_of(type)];
}

std::optional<PathType> path_type_named(std::string_view name, const Rules& rules) {
  for (int index = 0; index <= index_of(PathType::kSys); ++index) {
    if (name_of(PathType{index}, rules) == name) return PathType{index};
  }
  return std::nullopt;
}

int capability_of(const Gpu& gpu) { return gpu.gfx.empty() ? gpu.sm : 60; }

float fabric_bandwidth(const Gpu& gpu) {
  if (gpu.gfx.starts_with("gfx942") || gpu.gfx.starts_with("gfx95")) return 48;
  if (gpu.gfx.starts_with("gfx90a")) return 36;
  if (!gpu.gfx.empty()) return 24;
  if (gpu.sm >= 100) return 40.1F;
  if (gpu.sm >= 90) return 20.6F;
  if (gpu.sm == 86) return 12;
  return gpu.sm >= 60 && gpu.sm < 70 ? 18 : 20;
}

float socket_bandwidth(const Cpu& cpu, const Rules& rules) {
  constexpr int kSkylake = 0x55;
  constexpr int kSapphireRapids = 0x8f;
  constexpr int kEmeraldRapids = 0xcf;
  constexpr int kYongfeng = 0x5b;
  constexpr int kFirstXeon6 = 0xad;
  constexpr int kLastXeon6 = 0xaf;
  switch (cpu.maker) {
    case CpuMaker::kIntel:
      if (cpu.family != 6 || cpu.model < kSkylake) return 6;
      if (rules.knows_newer_cpus && cpu.model >= kFirstXeon6 && cpu.model <= kLastXeon6) return 40;
      return cpu.model >= kEmeraldRapids ? 40 : cpu.model >= kSapphireRapids ? 22 : 10;
    case CpuMaker::kZhaoxin: return cpu.family == 7 && cpu.model == kYongfeng ? 9 : 6;
    case CpuMaker::kAmd:
      // Zen 5, and then Zen 3 and 4. A file may number the family as the libraries or as Linux do.
      if (rules.knows_newer_cpus && (cpu.family == 191 || cpu.family == 26)) return 32;
      return rules.knows_newer_cpus && (cpu.family == 175 || cpu.family == 25) ? 24 : 16;
    case CpuMaker::kPower: return 32;
    case CpuMaker::kArm: return 6;
    case CpuMaker::kUnknown: break;
  }
  return 5000;
}

std::span<const float> search_speeds(const Rules& rules, int capability, bool with_network) {
  static const std::vector<float> amd = {48, 24, 20, 18, 15,  12,  10,   9,   7,
                                         6,  5,  4,  3,  2.4, 1.2, 0.24, 0.12};
  static const Speeds ampere = {
      {40, 30, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3},
      {48, 30, 28, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3, 2.4, 1.2, 0.24, 0.12}};
  static const Speeds hopper = {
      {60, 50, 40, 30, 24, 20, 15, 12, 11, 6, 3},
      {48, 45, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12}};
  static const std::array<Speeds, 3> blackwells = {{
      {{90, 80, 70, 60, 50, 40, 30, 24, 20, 19, 18},
       {96, 48, 45.1, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12}},
      {{90, 80, 70, 60, 50, 45, 40, 30, 24, 20, 19, 18},
       {96, 86, 80, 48, 45.1, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12}},
      {{90, 80, 70, 60, 50, 45, 40, 30, 24, 20, 19, 18},
       {96, 90.1, 86, 80, 48, 45.1, 42,  40,  30,   24,  22,
        20, 17.5, 15, 12, 6,  3,    2.4, 1.2, 0.24, 0.12}},
  }};
  if (rules.is_rccl()) return amd;
  const Speeds& blackwell = blackwells[rules.blackwell_revision];
  const Speeds& speeds = capability >= 100 ? blackwell : capability >= 90 ? hopper : ampere;
  return with_network ? speeds.with_network : speeds.inside;
}

}  // namespace ringside::topology
