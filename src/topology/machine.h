// A machine as a topology file describes it: CPUs, the PCI trees below them, and the links between
// GPUs. Nothing here depends on the library. "Fabric" stands for NVLink and xGMI alike.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::topology {

// NCCL's own bound on the GPUs, and on the NICs, that one rank sees.
inline constexpr int kMostDevices = 576;

// The hexadecimal digits of "0000:3b:00.1", run together.
using BusId = std::int64_t;
inline constexpr BusId kNoBus = -1;
std::optional<BusId> parse_bus_id(std::string_view text);
std::string describe_bus_id(BusId bus);

struct PciIdentity {
  int vendor = 0;
  int device = 0;
  int subsystem_vendor = 0;
  int subsystem_device = 0;

  bool operator==(const PciIdentity&) const = default;
};

// A part's link towards its CPU.
struct PciLink {
  double gigatransfers = 8;
  int lanes = 16;
  double share = 1;         // Only --slow makes this less than 1.
  int trained_lanes = 0;    // The width that the link trained to, or 0 if that is unknown.
  bool is_assumed = false;  // The file gave no speed, so this is the default.

  double bandwidth() const;  // GB/s, as the libraries rate it.
};
// "PCIe 5.0 x16"
std::string describe(const PciLink& link);

enum class CpuMaker { kUnknown, kIntel, kAmd, kZhaoxin, kArm, kPower };

struct Cpu {
  int numa = 0;
  CpuMaker maker = CpuMaker::kUnknown;
  // As the libraries number them: the base family plus 16 times the extended one.
  int family = 0;
  int model = 0;
};

// NVLinks or xGMI links from a GPU to one place.
struct FabricLink {
  enum class Target { kGpu, kSwitch, kCpu };
  Target target = Target::kGpu;
  BusId peer = kNoBus;
  double count = 1;  // Only --slow makes this a fraction.
};

struct Gpu {
  int dev = 0;
  int rank = 0;     // Ranks count from 0 within the machine.
  int sm = 0;       // NVIDIA: the compute capability. AMD: the number of compute units.
  std::string gfx;  // AMD's architecture; empty for NVIDIA.
  bool gpu_direct = true;
  std::vector<FabricLink> fabric;
  double c2c_bandwidth = 0;  // GB/s to its CPU, as on Grace.
};

// One network port: a <net> of the topology file, and a NIC in the output.
struct Port {
  std::string name;
  int dev = 0;
  int number = 0;  // The port's number on its card.
  std::uint64_t guid = 0;
  double megabits = 10'000;
  double latency = 0;
  bool gpu_direct = false;
  int rail = -1;
  int plane = -1;

  double bandwidth() const { return megabits / 8000; }
};

struct Part {
  // The partial topology files that clouds supply need not give a device's class.
  enum class Kind { kCpu, kBridge, kGpu, kNic, kOther };
  Kind kind = Kind::kBridge;
  int host = 0;  // A multi-node NVLink domain is one machine of several hosts.
  BusId bus = kNoBus;
  PciIdentity identity;
  PciLink link;
  Cpu cpu;
  std::optional<Gpu> gpu;       // A partial file may place a GPU without describing it.
  std::vector<Port> ports;      // A partial file may leave out a NIC's ports too.
  std::vector<BusId> sideways;  // The PCI switches linked directly to this one (<pcilink>).
  std::vector<Part> parts;
};

struct Machine {
  std::string name;
  std::vector<Part> cpus;
  // RCCL takes a file's ports as merged already, but must merge those of sysfs or the catalogue.
  bool is_file = false;
  bool is_virtual = false;
  std::vector<std::string> caveats;  // What its reader had to assume or leave out.
};

// Each part comes before those below it.
std::vector<Part*> parts_of(Machine& machine);
std::vector<const Part*> parts_of(const Machine& machine);

// The described GPUs, in rank order.
std::vector<const Part*> gpus_of(const Machine& machine);
bool has_amd_gpus(const Machine& machine);

// Drops the parts that `unwanted` accepts, with all below them.
void remove_parts(Machine& machine, bool (*unwanted)(const Part&));
// Closes the gaps in ranks, keeping their order.
void renumber_ranks(Machine& machine);
// Joins the machines as the hosts of one NVLink domain, with ranks in that order. If they differ,
// the domain takes the name of the rarest.
Machine join_hosts(const std::vector<const Machine*>& hosts);

// "GPU 3", "mlx5_0", "CPU 1" or "switch 0000:05:00.0"
std::string name_of(const Part& part);
// " of host 3" for a part whose name other hosts of the machine may repeat, or else nothing.
std::string host_suffix(const Machine& machine, const Part& part);
// "sm_90" or "gfx942"
std::string architecture_of(const Gpu& gpu);

}  // namespace ringside::topology
