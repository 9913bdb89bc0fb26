#include "report/profile/report_devices.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/types/device_metrics.h"
#include "report/lists.h"

namespace ringside {
namespace {

constexpr const char* kDeviceRow = "{:>9}{:>10}{:>9}{:>7}{:>10}{:>10}{:>10}";

using DeviceMeasures = std::map<std::string_view, const Summary::Measure*>;

std::string row_for_device(const DeviceMeasures& measures, Nanoseconds end) {
  using enum DeviceMeasure;
  const TimelineSeries& any_series = *measures.begin()->second->series;
  const TimelineDevice& device = *any_series.device;
  const auto find = [&](DeviceMeasure measure) {
    const auto found = measures.find(name_device_series(device.bus_id, measure));
    return found != measures.end() ? found->second : nullptr;
  };
  const auto mean = [&](DeviceMeasure which, int decimals, const char* unit, double scale = 1) {
    const Summary::Measure* measure = find(which);
    return measure != nullptr
               ? fmt::format("{:.{}f}{}", measure->mean_until(end) * scale, decimals, unit)
               : "-";
  };
  const auto moved = [&](DeviceMeasure which) {
    const Summary::Measure* measure = find(which);
    return measure != nullptr ? describe_bytes(measure->last - measure->first) : "-";
  };
  const Summary::Measure* memory = find(kMemoryUsed);
  const Summary::Measure* heat = find(kTemperature);
  std::string row = fmt::format(
      kDeviceRow, mean(kBusy, 0, "%"), memory != nullptr ? describe_bytes(memory->maximum) : "-",
      mean(kPower, 0, " W"), heat != nullptr ? fmt::format("{:.0f} C", heat->maximum) : "-",
      mean(kClock, 2, " GHz", 1e-9), moved(kLinksSent), moved(kLinksReceived));
  row +=
      fmt::format("  GPU {} ({}{})", device.bus_id,
                  device.ranks.empty() ? "" : describe_ranks(device.ranks) + ", ", any_series.host);
  for (const DeviceMeasure which : {kPowerThrottling, kHeatThrottling, kHardwareThrottling}) {
    if (const Summary::Measure* measure = find(which); measure != nullptr && measure->maximum > 0) {
      row += fmt::format(", {} {} of the time", kDeviceSeries[static_cast<std::size_t>(which)].name,
                         mean(which, 0, "%"));
    }
  }
  return row;
}

}  // namespace

void write_devices(const Report& report, TextTables& text) {
  // The job's GPUs come first, by rank.
  std::map<std::tuple<int, std::string_view, std::string_view>, DeviceMeasures> devices;
  for (const auto& [id, measure] : report.summary.measures) {
    const TimelineSeries& series = *measure.series;
    if (series.device == nullptr) continue;
    const int rank = series.device->ranks.empty() ? INT32_MAX : series.device->ranks.front();
    devices[{rank, series.host, series.device->bus_id}][series.name] = &measure;
  }
  const auto rows = transformed(devices, [&](const auto& device) {
    return row_for_device(device.second, report.timeline.selection.from + report.duration());
  });
  text.table(
      "Devices",
      fmt::format(kDeviceRow, "busy", "memory", "power", "temp", "clock", "sent", "received"),
      rows);
}

}  // namespace ringside
