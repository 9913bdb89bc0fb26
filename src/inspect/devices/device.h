// A GPU that can be measured, whoever made it.
#pragma once

#include <functional>
#include <optional>

#include "base/types/device_metrics.h"

namespace ringside::devices {

// In the units of kDeviceSeries. A total counts from any start.
struct Metrics {
  std::array<std::optional<double>, kDeviceSeries.size()> values;
  // An error that the GPU has reported since the last reading, or 0.
  std::uint32_t xid = 0;
  // The pids that compute on it, and then zeros. Only a first reading has them.
  std::array<std::int32_t, 32> users{};

  void set(DeviceMeasure measure, std::optional<double> value, double scale = 1) {
    if (value) values[static_cast<std::size_t>(measure)] = *value * scale;
  }
};

struct Device {
  // As sysfs spells it.
  std::string bus_id;
  // "NVML", "AMD SMI" or "sysfs".
  std::string_view source;
  std::function<void(Metrics&)> read;
};

struct Found {
  std::vector<Device> devices;
  // For the user, as sentences without a full stop.
  std::vector<std::string> problems;
};

// These and `read` call into drivers, which may block for ever.
void find_by_nvml(Found& found);
void find_by_amd_smi(Found& found);
// Adds only the GPUs that the other two have not found, but the problems of all.
void find_in_sysfs(Found& found);

}  // namespace ringside::devices
