#include "topology/rules.h"

#include <array>

namespace ringside::topology {
namespace {

constexpr std::array<Rules, 3> kRules = {
    Rules{},
    Rules{.library = Library::kNccl230,
          .flag = "nccl-2.30",
          .name = "NCCL 2.30",
          .max_merged_ports = 8,
          .separates_rank_from_device = true,
          .prefers_nearest_path_type = true,
          .c2c_reaches_only_nearest_nics = true,
          .gpu_direct_level = PathType::kP2c,
          .c2c_gpu_direct_distance = PathType::kP2c,
          .pxn_relay_needs_gpu_direct = true,
          .numbers_gpus_among_neighbours = true,
          .knows_rails_and_planes = true,
          .tries_all_nic_paths_before_hopper = true,
          .falls_back_to_own_nics = true,
          .has_retuned_blackwell = true,
          .mixes_generations_in_ll128 = true},
    Rules{.library = Library::kRccl228,
          .flag = "rccl-2.28",
          .name = "RCCL 2.28",
          .fabric = "xGMI",
          .rebuilds_files = false,
          .max_devices = 64,
          .max_host_elements = 8192,
          .has_nvb = false,
          .p2p_crosses_cpus = true,
          .prefers_nics_to_slow_p2p = false,
          .old_gpus_send_directly = true,
          .farthest_pxn_relay = PathType::kPxb,
          .max_channels = 128,
          .breaks_ties_by_fabric_hops = true,
          .single_node_keeps_all_rings = true,
          .skips_duplicating_large_graphs = true},
};

struct Speeds {
  std::vector<float> inside;
  std::vector<float> with_network;
};

}  // namespace

const Rules& rules_of(Library library) { return kRules[index_of(library)]; }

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

float socket_bandwidth(const Cpu& cpu) {
  constexpr int kSkylake = 0x55;
  constexpr int kSapphireRapids = 0x8f;
  constexpr int kEmeraldRapids = 0xcf;
  constexpr int kYongfeng = 0x5b;
  switch (cpu.maker) {
    case CpuMaker::kIntel:
      if (cpu.family != 6 || cpu.model < kSkylake) return 6;
      return cpu.model >= kEmeraldRapids ? 40 : cpu.model >= kSapphireRapids ? 22 : 10;
    case CpuMaker::kZhaoxin: return cpu.family == 7 && cpu.model == kYongfeng ? 9 : 6;
    case CpuMaker::kAmd: return 16;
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
  static const Speeds blackwell_228 = {
      {90, 80, 70, 60, 50, 40, 30, 24, 20, 19, 18},
      {96, 48, 45.1, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12}};
  static const Speeds blackwell_230 = {
      {90, 80, 70, 60, 50, 45, 40, 30, 24, 20, 19, 18},
      {96, 86, 80, 48, 45.1, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12}};
  if (rules.is_rccl()) return amd;
  const Speeds& blackwell = rules.has_retuned_blackwell ? blackwell_230 : blackwell_228;
  const Speeds& speeds = capability >= 100 ? blackwell : capability >= 90 ? hopper : ampere;
  return with_network ? speeds.with_network : speeds.inside;
}

}  // namespace ringside::topology
