// NVIDIA's GPUs. The layouts and numbers are those of NVML's nvml.h.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

#include "base/types/gpu_state.h"
#include "inspect/devices/device.h"
#include "inspect/devices/vendor_library.h"

namespace ringside::devices {
namespace {

struct NvmlPciInfo {
  std::array<char, 16> legacy_text;
  unsigned domain;
  unsigned bus;
  unsigned device;
  std::array<unsigned, 10> rest;
};

struct NvmlMemory {
  unsigned version = sizeof(NvmlMemory) | 2U << 24;
  std::uint64_t total = 0;
  std::uint64_t reserved = 0;
  std::uint64_t free = 0;
  std::uint64_t used = 0;
};

struct NvmlField {
  unsigned id = 0;
  unsigned scope = 0;
  std::array<std::int64_t, 2> times{};
  int type = 0;
  int status = 0;
  std::uint64_t bits = 0;
};

struct NvmlEvent {
  void* device = nullptr;
  std::uint64_t type = 0;
  std::uint64_t data = 0;
  std::array<unsigned, 2> instances{};
};

struct NvmlProcess {
  std::int32_t pid = 0;
  std::uint64_t memory = 0;
  std::array<unsigned, 2> instances{};
};

class NvmlReader {
 public:
  NvmlReader(VendorLibrary nvml, void* device, unsigned index, unsigned device_count)
      : nvml_(nvml), device_(device), round_(index), device_count_(device_count) {
    constexpr std::uint64_t kXidEvents = 8;
    if (!nvml_.call("nvmlEventSetCreate", &events_) ||
        !nvml_.call("nvmlDeviceRegisterEvents", device_, kXidEvents, events_)) {
      events_ = nullptr;
    }
  }

  void operator()(Metrics& metrics) {
    using enum DeviceMeasure;
    constexpr int kDieSensor = 0;
    constexpr int kSmClock = 1;
    constexpr int kMemoryClockType = 2;
    constexpr unsigned kMemoryTemperatureField = 82;
    constexpr unsigned kNvlinkSentField = 138;
    constexpr unsigned kNvlinkReceivedField = 139;
    constexpr unsigned kAllLinks = UINT_MAX;

    metrics.xid = take_xid();
    if (!std::exchange(has_read_, true)) read_users(metrics);
    if (std::array<unsigned, 2> busy{};
        nvml_.call("nvmlDeviceGetUtilizationRates", device_, busy.data())) {
      metrics.set(kBusy, busy[0]);
      metrics.set(kMemoryBusy, busy[1]);
    }
    read_memory(metrics);
    metrics.set(kPower, number("nvmlDeviceGetPowerUsage"), 1e-3);
    metrics.set(kPowerLimit, number("nvmlDeviceGetEnforcedPowerLimit"), 1e-3);
    metrics.set(kTemperature, number("nvmlDeviceGetTemperature", kDieSensor));
    // The field is 0 if the memory has no sensor.
    if (const auto degrees = field(kMemoryTemperatureField, 0); degrees > 0) {
      metrics.set(kMemoryTemperature, degrees);
    }
    metrics.set(kClock, number("nvmlDeviceGetClockInfo", kSmClock), 1e6);
    metrics.set(kMemoryClock, number("nvmlDeviceGetClockInfo", kMemoryClockType), 1e6);
    read_throttling(metrics);
    metrics.set(kLinksSent, field(kNvlinkSentField, kAllLinks), 1024);
    metrics.set(kLinksReceived, field(kNvlinkReceivedField, kAllLinks), 1024);
    // Each of these watches the link for 20 ms, so the GPUs take turns.
    if (round_++ % device_count_ != 0) return;
    metrics.set(kPcieSending, number("nvmlDeviceGetPcieThroughput", 0), 1024);
    metrics.set(kPcieReceiving, number("nvmlDeviceGetPcieThroughput", 1), 1024);
  }

 private:
  std::uint32_t take_xid() const {
    for (NvmlEvent event;
         events_ != nullptr && nvml_.call("nvmlEventSetWait_v2", events_, &event, 0);) {
      if (!is_harmless_xid(event.data)) return event.data;
    }
    return 0;
  }

  void read_users(Metrics& metrics) const {
    std::array<NvmlProcess, std::tuple_size_v<decltype(metrics.users)>> processes;
    unsigned count = processes.size();
    if (nvml_.call("nvmlDeviceGetComputeRunningProcesses_v3", device_, &count, processes.data())) {
      std::ranges::transform(processes, metrics.users.begin(), &NvmlProcess::pid);
    }
  }

  std::optional<double> number(const char* function, auto... choice) const {
    unsigned value = 0;
    if (!nvml_.call(function, device_, choice..., &value)) return std::nullopt;
    return value;
  }

  std::optional<double> field(unsigned id, unsigned scope) const {
    enum : std::uint8_t { kDouble, kUnsigned, kUnsignedLong, kUnsigned64, kSigned64, kSigned };
    NvmlField field{.id = id, .scope = scope};
    if (!nvml_.call("nvmlDeviceGetFieldValues", device_, 1, &field) || field.status != 0) {
      return std::nullopt;
    }
    switch (field.type) {
      case kDouble: return std::bit_cast<double>(field.bits);
      case kUnsigned: return static_cast<std::uint32_t>(field.bits);
      case kUnsignedLong:
      case kUnsigned64: return field.bits;
      case kSigned64: return static_cast<std::int64_t>(field.bits);
      case kSigned: return static_cast<std::int32_t>(field.bits);
      default: return std::nullopt;
    }
  }

  // The first version counts what the driver reserves as used; nvidia-smi and the second do not.
  void read_memory(Metrics& metrics) const {
    NvmlMemory memory;
    if (!nvml_.call("nvmlDeviceGetMemoryInfo_v2", device_, &memory)) {
      std::array<std::uint64_t, 3> total_free_used{};
      if (!nvml_.call("nvmlDeviceGetMemoryInfo", device_, total_free_used.data())) return;
      memory = {.total = total_free_used[0], .used = total_free_used[2]};
    }
    metrics.set(DeviceMeasure::kMemoryUsed, memory.used);
    metrics.set(DeviceMeasure::kMemorySize, memory.total);
  }

  // The other reasons, such as being idle or the user's choice of clocks, are no throttling.
  void read_throttling(Metrics& metrics) const {
    constexpr std::uint64_t kPowerCapOrBrake = 0x04 | 0x80;
    constexpr std::uint64_t kHeatBySoftwareOrHardware = 0x20 | 0x40;
    constexpr std::uint64_t kHardwareSlowdown = 0x08;
    std::uint64_t reasons = 0;
    if (!nvml_.call("nvmlDeviceGetCurrentClocksEventReasons", device_, &reasons) &&
        !nvml_.call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons)) {
      return;
    }
    metrics.set(DeviceMeasure::kPowerThrottling, (reasons & kPowerCapOrBrake) != 0, 100);
    metrics.set(DeviceMeasure::kHeatThrottling, (reasons & kHeatBySoftwareOrHardware) != 0, 100);
    metrics.set(DeviceMeasure::kHardwareThrottling, (reasons & kHardwareSlowdown) != 0, 100);
  }

  VendorLibrary nvml_;
  void* device_;
  void* events_ = nullptr;
  bool has_read_ = false;
  unsigned round_;
  unsigned device_count_;
};

}  // namespace

void find_by_nvml(Found& found) {
  const VendorLibrary nvml("libnvidia-ml.so.1");
  unsigned count = 0;
  if (!nvml || !nvml.call("nvmlInit_v2") || !nvml.call("nvmlDeviceGetCount_v2", &count)) return;
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    NvmlPciInfo pci{};
    // This fails for the GPUs of other jobs, which a container or a control group hides.
    if (!nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
        !nvml.call("nvmlDeviceGetPciInfo_v3", device, &pci)) {
      continue;
    }
    found.devices.push_back({fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device),
                             "NVML", NvmlReader(nvml, device, index, count)});
  }
}

}  // namespace ringside::devices
