#include "topology/input/catalogue.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/text.h"

namespace ringside::topology {
namespace {

constexpr Cpu kRome = {.maker = CpuMaker::kAmd, .family = 143, .model = 49};
constexpr Cpu kTrento = {.maker = CpuMaker::kAmd, .family = 175, .model = 48};
constexpr Cpu kMi300aCores = {.maker = CpuMaker::kAmd, .family = 175, .model = 144};
constexpr Cpu kTurin = {.maker = CpuMaker::kAmd, .family = 191, .model = 2};
constexpr Cpu kSapphireRapids = {.maker = CpuMaker::kIntel, .family = 6, .model = 143};
constexpr Cpu kEmeraldRapids = {.maker = CpuMaker::kIntel, .family = 6, .model = 207};
constexpr Cpu kGraniteRapids = {.maker = CpuMaker::kIntel, .family = 6, .model = 173};
constexpr Cpu kGrace = {.maker = CpuMaker::kArm};

constexpr double kPcie4 = 16;
constexpr double kPcie5 = 32;
constexpr double kPcie6 = 64;

// A node of identical NUMA domains, each with `groups` identical groups of GPUs and NICs.
struct Layout {
  Cpu cpu;
  int domains;
  int groups;
  bool has_switches;  // If false, the devices are attached directly to the CPU.
  int gpus;
  int nics;
  double gigatransfers;
  std::string_view nic_name;
  int nic_gigabits;
};

class Builder {
 public:
  Builder(const Layout& layout, const Gpu& gpu) : layout_(layout), gpu_(gpu) {}

  Machine build() {
    Machine machine;
    for (int numa = 0; numa < layout_.domains; ++numa) {
      Part& cpu = machine.cpus.emplace_back();
      cpu.kind = Part::Kind::kCpu;
      cpu.cpu = layout_.cpu;
      cpu.cpu.numa = numa;
      for (int group = 0; group < layout_.groups; ++group) {
        fill(layout_.has_switches ? add(cpu, Part::Kind::kBridge) : cpu);
      }
    }
    return machine;
  }

 private:
  Part& add(Part& parent, Part::Kind kind) {
    Part& part = parent.parts.emplace_back();
    part.kind = kind;
    part.bus = next_bus_ += 0x4000;
    // None of these CPUs has PCIe 6.
    part.link.gigatransfers = parent.kind == Part::Kind::kCpu
                                  ? std::min(layout_.gigatransfers, kPcie5)
                                  : layout_.gigatransfers;
    return part;
  }

  void fill(Part& parent) {
    for (int count = 0; count < layout_.gpus; ++count) {
      Gpu& gpu = add(parent, Part::Kind::kGpu).gpu.emplace(gpu_);
      gpu.dev = gpu.rank = gpus_++;
    }
    for (int count = 0; count < layout_.nics; ++count, ++nics_) {
      add(parent, Part::Kind::kNic)
          .ports.push_back({.name = fmt::format("{}{}", layout_.nic_name, nics_),
                            .dev = nics_,
                            .number = 1,
                            .guid = static_cast<std::uint64_t>(nics_ + 1),
                            .megabits = layout_.nic_gigabits * 1000.0,
                            .gpu_direct = true});
    }
  }

  Layout layout_;
  Gpu gpu_;
  BusId next_bus_ = 0;
  int gpus_ = 0;
  int nics_ = 0;
};

Gpu nvidia(int capability, double links_to_switch = 0) {
  Gpu gpu;
  gpu.sm = capability;
  if (links_to_switch > 0) gpu.fabric = {{FabricLink::Target::kSwitch, kNoBus, links_to_switch}};
  return gpu;
}

Gpu amd(const char* architecture, int compute_units) {
  Gpu gpu;
  gpu.gfx = architecture;
  gpu.sm = compute_units;
  return gpu;
}

// `links(a, b)` is asked with a < b.
template <class Links>
Machine with_links(Machine machine, Links links) {
  for (Part* part : parts_of(machine)) {
    for (const Part* peer : gpus_of(machine)) {
      if (!part->gpu || peer == part) continue;
      const auto [a, b] = std::minmax(part->gpu->rank, peer->gpu->rank);
      const double count = links(a, b);
      if (count > 0) part->gpu->fabric.push_back({FabricLink::Target::kGpu, peer->bus, count});
    }
  }
  return machine;
}

Machine eight_in_a_mesh(const Cpu& cpu, const Gpu& gpu) {
  return with_links(Builder({cpu, 2, 4, true, 1, 1, kPcie5, "mlx5_", 400}, gpu).build(),
                    [](int, int) { return 1; });
}

Machine mi250x() {
  // Four links join the two dies of a package; packages are joined by one or two.
  const auto links = [](int a, int b) {
    const std::string pair = fmt::format("{}{}", a, b);
    const auto is_among = [&](std::string_view pairs) {
      return pairs.find(pair) != std::string_view::npos;
    };
    return is_among("01 23 45 67")         ? 4
           : is_among("06 24")             ? 2
           : is_among("02 13 15 37 46 57") ? 1
                                           : 0;
  };
  // RCCL knows the node by its NUMA nodes and bus ids, so these are as Frontier has them.
  constexpr std::array kNuma = {3, 1, 0, 2};
  constexpr std::array<BusId, 3> kFirstBuses = {0xc1000, 0xc6000, 0xc5000};
  Machine machine =
      Builder({kTrento, 4, 1, false, 2, 1, kPcie4, "cxi", 200}, amd("gfx90a", 110)).build();
  for (int package = 0; package < 4; ++package) {
    Part& cpu = machine.cpus[package];
    cpu.cpu.numa = kNuma[package];
    for (int part = 0; part < 3; ++part) cpu.parts[part].bus = kFirstBuses[part] + package * 0x8000;
  }
  return with_links(machine, links);
}

Machine mi300a() {
  return with_links(
      Builder({kMi300aCores, 4, 1, false, 1, 1, kPcie5, "cxi", 200}, amd("gfx942", 228)).build(),
      [](int, int) { return 2; });
}

Machine mi350() { return eight_in_a_mesh(kTurin, amd("gfx950", 256)); }

Gpu on_grace(int capability) {
  Gpu gpu = nvidia(capability, 18);
  gpu.c2c_bandwidth = 225;
  return gpu;
}

std::string essence_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return letters.substr(letters.starts_with("dgx") || letters.starts_with("hgx") ? 3 : 0);
}

}  // namespace

const std::vector<CatalogueEntry>& catalogue() {
  static const std::vector<CatalogueEntry> entries = {
      {"mi250x", "4 MI250X as 8 GPUs, 4 NICs of 200 Gb/s, one EPYC", mi250x},
      {"mi300x", "8 MI300X, 8 NICs of 400 Gb/s, two Xeons",
       [] { return eight_in_a_mesh(kSapphireRapids, amd("gfx942", 304)); }},
      {"mi300a", "4 MI300A, 4 NICs of 200 Gb/s", mi300a},
      {"mi350x", "8 MI350X, 8 NICs of 400 Gb/s, two EPYCs", mi350},
      // It differs from the MI350X in power and clock, neither of which RCCL looks at.
      {"mi355x", "8 MI355X, 8 NICs of 400 Gb/s, two EPYCs", mi350},
      {"dgx-a100", "8 A100 on NVSwitch, 8 NICs of 200 Gb/s, two EPYCs",
       [] {
         return Builder({kRome, 2, 2, true, 2, 2, kPcie4, "mlx5_", 200}, nvidia(80, 12)).build();
       }},
      {"hgx-h100", "8 H100 on NVSwitch, 8 NICs of 400 Gb/s, two Xeons",
       [] {
         return Builder({kSapphireRapids, 2, 4, true, 1, 1, kPcie5, "mlx5_", 400}, nvidia(90, 18))
             .build();
       }},
      {"b200", "8 B200 on NVSwitch, 8 NICs of 400 Gb/s, two Xeons",
       [] {
         return Builder({kEmeraldRapids, 2, 4, true, 1, 1, kPcie5, "mlx5_", 400}, nvidia(100, 18))
             .build();
       }},
      // With B300 and GB300, the switch between a GPU and its NIC is the one inside the ConnectX-8.
      {"b300", "8 B300 on NVSwitch, 8 NICs of 800 Gb/s, two Xeons",
       [] {
         return Builder({kGraniteRapids, 2, 4, true, 1, 1, kPcie6, "mlx5_", 800}, nvidia(103, 18))
             .build();
       }},
      {"gb200", "a GB200 tray: 4 GPUs on NVSwitch, 4 NICs of 400 Gb/s, two Graces",
       [] {
         return Builder({kGrace, 2, 2, false, 1, 1, kPcie5, "mlx5_", 400}, on_grace(100)).build();
       }},
      {"gb300", "a GB300 tray: 4 GPUs on NVSwitch, 4 NICs of 800 Gb/s, two Graces",
       [] {
         return Builder({kGrace, 2, 2, true, 1, 1, kPcie6, "mlx5_", 800}, on_grace(103)).build();
       }},
      {"pcie", "8 L40S on two PCIe switches, 2 NICs of 200 Gb/s, two Xeons",
       [] {
         return Builder({kSapphireRapids, 2, 1, true, 4, 1, kPcie4, "mlx5_", 200}, nvidia(89))
             .build();
       }},
  };
  return entries;
}

Machine catalogue_machine(std::string_view name) {
  std::vector<std::string_view> names;
  for (const CatalogueEntry& entry : catalogue()) {
    names.push_back(entry.name);
    if (essence_of(entry.name) != essence_of(name)) continue;
    Machine machine = entry.make();
    machine.name = entry.name;
    return machine;
  }
  throw std::runtime_error(
      fmt::format("no machine is called \"{}\"; there are {}", name, fmt::join(names, ", ")));
}

}  // namespace ringside::topology
