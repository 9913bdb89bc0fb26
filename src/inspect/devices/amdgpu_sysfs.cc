// AMD's GPUs without AMD's library, by the files that Linux's amdgpu driver documents.
#include <algorithm>

#include "base/text.h"
#include "inspect/devices/gpu_metrics.h"

namespace ringside::devices {
namespace {

std::string word_in(const Path& file) { return std::string(trim(read_text(file))); }
std::optional<double> number_in(const Path& file) { return parse_number(word_in(file)); }

// Reading can wake a GPU that sleeps.
bool is_asleep(const Path& folder) {
  return word_in(folder / "power/runtime_status") == "suspended";
}

void check_gpu_metrics(const Path& folder, std::vector<std::string>& problems) {
  const std::string problem = is_asleep(folder) ? "" : GpuMetricsReader(folder).problem();
  if (!problem.empty() && std::ranges::count(problems, problem) == 0) problems.push_back(problem);
}

class SysfsReader {
 public:
  explicit SysfsReader(const Path& folder) : folder_(folder), gpu_metrics_(folder) {
    const std::vector<std::string> monitors = list_directory(folder / "hwmon");
    sensors_ = folder / "hwmon" / (monitors.empty() ? "" : monitors.front());
    // MI300 has no sensor at the edge, and older GPUs none at the hottest spot.
    temperature_ = sensor("temp", "junction");
    if (temperature_.empty()) temperature_ = sensor("temp", "edge");
    memory_temperature_ = sensor("temp", "mem");
    clock_ = sensor("freq", "sclk");
    memory_clock_ = sensor("freq", "mclk");
  }

  void operator()(Metrics& metrics) {
    using enum DeviceMeasure;
    if (is_asleep(folder_)) return metrics.set(kBusy, 0);
    metrics.set(kBusy, number_in(folder_ / "gpu_busy_percent"));
    metrics.set(kMemoryBusy, number_in(folder_ / "mem_busy_percent"));
    metrics.set(kMemoryUsed, number_in(folder_ / "mem_info_vram_used"));
    metrics.set(kMemorySize, number_in(folder_ / "mem_info_vram_total"));
    const std::optional<double> power = number_in(sensors_ / "power1_input");
    metrics.set(kPower, power ? power : number_in(sensors_ / "power1_average"), 1e-6);
    metrics.set(kPowerLimit, number_in(sensors_ / "power1_cap"), 1e-6);
    metrics.set(kTemperature, number_in(temperature_), 1e-3);
    metrics.set(kMemoryTemperature, number_in(memory_temperature_), 1e-3);
    metrics.set(kClock, number_in(clock_));
    metrics.set(kMemoryClock, number_in(memory_clock_));
    gpu_metrics_(metrics);
  }

 private:
  Path sensor(std::string_view kind, std::string_view label) const {
    constexpr std::string_view kLabelSuffix = "_label";
    for (const std::string& name : list_directory(sensors_)) {
      if (name.starts_with(kind) && name.ends_with(kLabelSuffix) &&
          word_in(sensors_ / name) == label) {
        return sensors_ / (name.substr(0, name.size() - kLabelSuffix.size()) + "_input");
      }
    }
    return {};
  }

  Path folder_;
  GpuMetricsReader gpu_metrics_;
  Path sensors_;
  Path temperature_;
  Path memory_temperature_;
  Path clock_;
  Path memory_clock_;
};

}  // namespace

void find_in_sysfs(Found& found) {
  constexpr std::string_view kAmd = "0x1002";
  const Path cards = "/sys/class/drm";
  for (const std::string& name : list_directory(cards)) {
    std::error_code has_no_device;
    const Path folder = std::filesystem::canonical(cards / name / "device", has_no_device);
    const std::string bus_id = folder.filename();
    if (has_no_device || word_in(folder / "vendor") != kAmd) continue;
    check_gpu_metrics(folder, found.problems);
    if (std::ranges::count(found.devices, bus_id, &Device::bus_id) > 0) continue;
    found.devices.push_back({bus_id, "sysfs", SysfsReader(folder)});
  }
}

}  // namespace ringside::devices
