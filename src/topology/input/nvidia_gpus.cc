// The layouts and numbers are NVML's, as NCCL's src/include/nvmlwrap.h declares them.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/files.h"
#include "topology/input/gpu_drivers.h"

namespace ringside::topology {
namespace {

using Device = void*;

struct PciInfo {
  std::array<char, 16> bus_id;
  std::array<unsigned, 13> rest;
};

struct Field {
  unsigned id = 0;
  unsigned scope = 0;
  std::array<long long, 2> times{};
  int type = 0;
  int status = 0;
  std::array<unsigned, 2> value{};
};

constexpr unsigned kMostNvlinks = 18;
constexpr unsigned kNvlinkStateField = 165;
constexpr unsigned kC2cCountField = 170;
constexpr unsigned kC2cStatusField = 171;
constexpr unsigned kC2cBandwidthField = 172;

class Nvml {
 public:
  Nvml()
      : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)),
        is_ready_(library_ != nullptr && call("nvmlInit_v2")) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() {
    if (is_ready_) call("nvmlShutdown");
  }

  bool is_ready() const { return is_ready_; }

  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function != nullptr && function(arguments...) == 0;
  }

  // 0 if the GPU has no such field.
  unsigned field(Device device, unsigned id, unsigned scope) const {
    Field field{.id = id, .scope = scope};
    return call("nvmlDeviceGetFieldValues", device, 1, &field) && field.status == 0 ? field.value[0]
                                                                                    : 0;
  }

 private:
  void* library_;
  bool is_ready_;
};

FabricLink link_to(BusId peer, const std::vector<BusId>& gpus, const std::filesystem::path& root) {
  constexpr std::string_view kPowerBridgeClass = "0x068001";
  if (std::ranges::count(gpus, peer) > 0) return {FabricLink::Target::kGpu, peer};
  // An NVSwitch is often on no bus that this host can see.
  const std::string code =
      read_file(root / "sys/bus/pci/devices" / describe_bus_id(peer) / "class").value_or("");
  return {code.starts_with(kPowerBridgeClass) ? FabricLink::Target::kCpu
                                              : FabricLink::Target::kSwitch};
}

void add_links(const Nvml& nvml, Device device, const std::vector<BusId>& gpus,
               const std::filesystem::path& root, Gpu& gpu) {
  for (unsigned index = 0; index < kMostNvlinks; ++index) {
    unsigned is_up = 0;
    if (gpu.sm >= 90) {
      is_up = nvml.field(device, kNvlinkStateField, index);
    } else {
      nvml.call("nvmlDeviceGetNvLinkState", device, index, &is_up);
    }
    PciInfo far_end{};
    if (is_up != 1 || !nvml.call("nvmlDeviceGetNvLinkRemotePciInfo", device, index, &far_end)) {
      continue;
    }
    const std::string_view text(far_end.bus_id.data(),
                                strnlen(far_end.bus_id.data(), far_end.bus_id.size()));
    const FabricLink link = link_to(parse_bus_id(text).value_or(kNoBus), gpus, root);
    const auto same = std::ranges::find_if(gpu.fabric, [&](const FabricLink& known) {
      return known.target == link.target && known.peer == link.peer;
    });
    if (same == gpu.fabric.end()) {
      gpu.fabric.push_back(link);
    } else {
      ++same->count;
    }
  }
  for (unsigned index = nvml.field(device, kC2cCountField, 0); index-- > 0;) {
    if (nvml.field(device, kC2cStatusField, index) != 1) continue;
    gpu.c2c_bandwidth += nvml.field(device, kC2cBandwidthField, index) / 1000.0;
  }
}

}  // namespace

GpusByBus describe_nvidia_gpus(const std::vector<BusId>& candidates,
                               const std::filesystem::path& root) {
  if (candidates.empty()) return {};
  const Nvml nvml;
  GpusByBus gpus;
  for (const BusId bus : candidates) {
    Device device = nullptr;
    unsigned index = 0;
    int major = 0;
    int minor = 0;
    if (!nvml.is_ready() ||
        !nvml.call("nvmlDeviceGetHandleByPciBusId", describe_bus_id(bus).c_str(), &device) ||
        !nvml.call("nvmlDeviceGetIndex", device, &index) ||
        !nvml.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor)) {
      continue;
    }
    Gpu& gpu = gpus[bus];
    gpu.dev = index;
    gpu.sm = major * 10 + minor;
    add_links(nvml, device, candidates, root, gpu);
  }
  return gpus;
}

}  // namespace ringside::topology
