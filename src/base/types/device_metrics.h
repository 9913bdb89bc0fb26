// What is measured of a GPU. Each measure is one of the node's series, whose name begins with the
// GPU's bus id.
#pragma once

#include "base/types/profile.h"

namespace ringside {

enum class DeviceMeasure : std::uint8_t {
  kBusy,
  kMemoryBusy,
  kMemoryUsed,
  kMemorySize,
  kPower,
  kPowerLimit,
  kTemperature,
  kMemoryTemperature,
  kClock,
  kMemoryClock,
  kPowerThrottling,
  kHeatThrottling,
  kHardwareThrottling,
  kLinksSent,
  kLinksReceived,
  kPcieSending,
  kPcieReceiving,
};

struct DeviceSeries {
  std::string_view name;
  Unit unit = Unit::kNone;
  bool is_total = false;
};

// By DeviceMeasure. Recordings store the names.
inline constexpr std::array<DeviceSeries, 17> kDeviceSeries = {{
    {"busy", Unit::kPercent},
    {"memory busy", Unit::kPercent},
    {"memory used", Unit::kBytes},
    {"memory size", Unit::kBytes},
    {"power", Unit::kWatts},
    {"power limit", Unit::kWatts},
    {"temperature", Unit::kCelsius},
    {"memory temperature", Unit::kCelsius},
    {"clock", Unit::kHertz},
    {"memory clock", Unit::kHertz},
    {"throttled by power", Unit::kPercent},
    {"throttled by heat", Unit::kPercent},
    {"throttled by hardware", Unit::kPercent},
    {"links sent", Unit::kBytes, true},
    {"links received", Unit::kBytes, true},
    {"PCIe sending", Unit::kBytesPerSecond},
    {"PCIe receiving", Unit::kBytesPerSecond},
}};

inline constexpr std::string_view kDeviceSeriesPrefix = "GPU ";

// "GPU 0000:3b:00.0 busy"
inline std::string name_device_series(std::string_view bus_id, DeviceMeasure measure) {
  return std::string(kDeviceSeriesPrefix)
      .append(bus_id)
      .append(" ")
      .append(kDeviceSeries[static_cast<std::size_t>(measure)].name);
}

// The bus id in the name of a node's series, or "".
inline std::string_view device_in(std::string_view series_name) {
  if (!series_name.starts_with(kDeviceSeriesPrefix)) return "";
  series_name.remove_prefix(kDeviceSeriesPrefix.size());
  const std::string_view word = series_name.substr(0, series_name.find(' '));
  // A network interface can be called GPU, but what follows its name has no colon.
  return word.find(':') != std::string_view::npos ? word : "";
}

}  // namespace ringside
