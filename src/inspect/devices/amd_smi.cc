// AMD's GPUs. The layouts and numbers are those of AMD SMI's amdsmi.h and of its Python bindings.
#include <fmt/format.h>

#include <algorithm>

#include "base/rocm.h"
#include "inspect/devices/gpu_metrics.h"
#include "inspect/devices/vendor_library.h"

namespace ringside::devices {
namespace {

// The majors from 26 on have the same layouts in all that we ask.
constexpr std::uint32_t kOldestSmi = 24;
constexpr std::uint32_t kNewestSmi = 27;

// Structures grow from release to release, so each answer has far more room than it needs.
template <class Word>
using SmiAnswer = std::array<Word, 16384 / sizeof(Word)>;

// Which word of amdsmi_power_info_t holds the current power. The average follows it.
std::optional<std::size_t> place_of_power(std::uint32_t family, std::uint32_t next_number) {
  if (family == 24 || (family == 25 && next_number < 2)) return 0;
  // In 25.2 the function takes a further argument.
  if (family == 25 && next_number == 2) return std::nullopt;
  return 2;
}

// A value that the GPU does not report is all ones, in 16 or 32 bits.
std::optional<double> if_reported(std::uint32_t value) {
  if (value == UINT16_MAX || value == UINT32_MAX) return std::nullopt;
  return value;
}

class SmiReader {
 public:
  SmiReader(VendorLibrary smi, void* gpu, std::optional<std::size_t> power_word,
            const std::string& bus_id)
      : smi_(smi),
        gpu_(gpu),
        power_word_(power_word),
        gpu_metrics_(Path("/sys/bus/pci/devices") / bus_id) {}

  void operator()(Metrics& metrics) {
    using enum DeviceMeasure;
    constexpr int kVram = 0;
    constexpr int kFirstSensor = 0;
    constexpr int kEdgeSensor = 0;
    constexpr int kJunctionSensor = 1;
    constexpr int kVramSensor = 2;
    constexpr int kCurrent = 0;
    constexpr int kGraphicsClock = 0;
    constexpr int kMemoryClockType = 4;

    if (SmiAnswer<std::uint32_t> busy{}; smi_.call("amdsmi_get_gpu_activity", gpu_, busy.data())) {
      metrics.set(kBusy, if_reported(busy[0]));
      metrics.set(kMemoryBusy, if_reported(busy[1]));
    }
    metrics.set(kMemoryUsed, first<std::uint64_t>("amdsmi_get_gpu_memory_usage", kVram));
    metrics.set(kMemorySize, first<std::uint64_t>("amdsmi_get_gpu_memory_total", kVram));
    if (SmiAnswer<std::uint32_t> power{};
        power_word_ && smi_.call("amdsmi_get_power_info", gpu_, power.data())) {
      const std::optional<double> current = if_reported(power[*power_word_]);
      metrics.set(kPower, current ? current : if_reported(power[*power_word_ + 1]));
    }
    if (const auto limit = first<std::uint64_t>("amdsmi_get_power_cap_info", kFirstSensor);
        limit > 0) {
      metrics.set(kPowerLimit, limit, 1e-6);
    }
    const auto degrees = [&](int sensor) {
      return first<std::int64_t>("amdsmi_get_temp_metric", sensor, kCurrent);
    };
    const auto hottest = degrees(kJunctionSensor);
    metrics.set(kTemperature, hottest ? hottest : degrees(kEdgeSensor));
    metrics.set(kMemoryTemperature, degrees(kVramSensor));
    const auto megahertz = [&](int clock) {
      return if_reported(first<std::uint32_t>("amdsmi_get_clock_info", clock).value_or(UINT32_MAX));
    };
    metrics.set(kClock, megahertz(kGraphicsClock), 1e6);
    metrics.set(kMemoryClock, megahertz(kMemoryClockType), 1e6);
    // The library's own measure of throttling sleeps between two readings of this file.
    gpu_metrics_(metrics);
    read_links(metrics);
  }

 private:
  template <class Word>
  std::optional<Word> first(const char* function, auto... choice) const {
    alignas(std::uint64_t) SmiAnswer<Word> answer{};
    if (!smi_.call(function, gpu_, choice..., answer.data())) return std::nullopt;
    return answer[0];
  }

  void read_links(Metrics& metrics) const {
    constexpr std::size_t kMostLinks = 64;
    constexpr std::size_t kWordsPerLink = 7;
    constexpr std::size_t kReadWord = 3;
    constexpr std::size_t kWrittenWord = 4;
    SmiAnswer<std::uint64_t> answer{};
    if (!smi_.call("amdsmi_get_link_metrics", gpu_, answer.data())) return;
    const std::size_t count = std::min<std::size_t>(answer[0] & UINT32_MAX, kMostLinks);
    const auto kilobytes = [&](std::size_t word) {
      std::optional<double> sum;
      for (std::size_t link = 0; link < count; ++link) {
        const std::uint64_t value = answer[1 + link * kWordsPerLink + word];
        if (value != UINT64_MAX) sum = sum.value_or(0) + static_cast<double>(value);
      }
      return sum;
    };
    metrics.set(DeviceMeasure::kLinksReceived, kilobytes(kReadWord), 1024);
    metrics.set(DeviceMeasure::kLinksSent, kilobytes(kWrittenWord), 1024);
  }

  VendorLibrary smi_;
  void* gpu_;
  std::optional<std::size_t> power_word_;
  GpuMetricsReader gpu_metrics_;
};

// The name without a version may be absent, so later majors are tried too, in order to be named.
std::optional<VendorLibrary> load_amd_smi() {
  constexpr std::uint32_t kLaterMajors = 6;
  std::vector<std::string> suffixes;
  for (std::uint32_t major = kNewestSmi; major >= kOldestSmi; --major) {
    suffixes.push_back(fmt::format(".{}", major));
  }
  suffixes.emplace_back();
  for (std::uint32_t later = 1; later <= kLaterMajors; ++later) {
    suffixes.push_back(fmt::format(".{}", kNewestSmi + later));
  }
  for (const std::string& suffix : suffixes) {
    for (const std::string& folder : {std::string(), rocm_library_folder() + "/"}) {
      if (const VendorLibrary smi(fmt::format("{}libamd_smi.so{}", folder, suffix)); smi) {
        return smi;
      }
    }
  }
  return std::nullopt;
}

std::vector<void*> list_handles(const VendorLibrary& smi, const char* function, auto... parent) {
  std::uint32_t count = 0;
  if (!smi.call(function, parent..., &count, static_cast<void**>(nullptr))) return {};
  std::vector<void*> handles(count);
  if (!smi.call(function, parent..., &count, handles.data())) return {};
  handles.resize(count);
  return handles;
}

}  // namespace

void find_by_amd_smi(Found& found) {
  constexpr std::uint64_t kInitialiseGpus = 2;
  constexpr int kGpu = 1;
  const std::optional<VendorLibrary> smi = load_amd_smi();
  // The version's first number is the year up to 25, and the major version from 26.
  alignas(std::uint64_t) SmiAnswer<std::uint32_t> version{};
  if (!smi || !smi->call("amdsmi_init", kInitialiseGpus) ||
      !smi->call("amdsmi_get_lib_version", version.data())) {
    return;
  }
  if (version[0] < kOldestSmi || version[0] > kNewestSmi) {
    found.problems.push_back(fmt::format(
        "AMD SMI {} is not used, since only {} to {} are known; GPUs are measured through sysfs",
        version[0], kOldestSmi, kNewestSmi));
    return;
  }
  for (void* socket : list_handles(*smi, "amdsmi_get_socket_handles")) {
    for (void* gpu : list_handles(*smi, "amdsmi_get_processor_handles", socket)) {
      int type = 0;
      std::uint64_t address = 0;
      if (!smi->call("amdsmi_get_processor_type", gpu, &type) || type != kGpu ||
          !smi->call("amdsmi_get_gpu_device_bdf", gpu, &address)) {
        continue;
      }
      // A GPU's partitions differ in the function's number, and share its sensors.
      const std::string bus_id = fmt::format("{:04x}:{:02x}:{:02x}.0", address >> 16,
                                             address >> 8 & 0xff, address >> 3 & 0x1f);
      if (std::ranges::count(found.devices, bus_id, &Device::bus_id) > 0) continue;
      found.devices.push_back(
          {bus_id, "AMD SMI",
           SmiReader(*smi, gpu, place_of_power(version[0], version[1]), bus_id)});
    }
  }
}

}  // namespace ringside::devices
