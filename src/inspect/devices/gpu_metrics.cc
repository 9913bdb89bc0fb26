#include "inspect/devices/gpu_metrics.h"

#include <fmt/format.h>

#include <algorithm>

namespace ringside::devices {

void GpuMetricsReader::add_throttling(const GpuMetricsTable::Residencies& now, Metrics& metrics) {
  using enum GpuMetricsTable::Residency;
  const GpuMetricsTable::Residencies before = std::exchange(before_, now);
  const auto increase = [&](std::size_t counter) -> std::optional<double> {
    if (!now[counter] || !before[counter]) return std::nullopt;
    // The counters wrap.
    return std::uint32_t{*now[counter] - *before[counter]};
  };
  const double cycles = increase(kCycles).value_or(0);
  if (cycles == 0) return;
  const auto set_share = [&](DeviceMeasure measure, std::optional<double> held) {
    if (held) metrics.set(measure, std::min(100.0, 100 * *held / cycles));
  };
  set_share(DeviceMeasure::kPowerThrottling, increase(kPower));
  set_share(DeviceMeasure::kHeatThrottling,
            std::max({increase(kSocketHeat), increase(kRegulatorHeat), increase(kMemoryHeat)}));
  set_share(DeviceMeasure::kHardwareThrottling, increase(kProcessorHot));
}

void GpuMetricsReader::operator()(Metrics& metrics) {
  // The bits are those of Linux's amdgpu_smu.h.
  constexpr std::uint64_t kPowerAndCurrentBits = 0x00ff'00ff;
  constexpr std::uint64_t kHeatBits = 0x3fffULL << 32;
  constexpr std::uint64_t kProcessorHotBits = 0x3ULL << 46;

  const GpuMetricsTable table = parse_gpu_metrics(read_text(file_));
  if (const std::optional<std::uint64_t> bits = table.throttle_bits) {
    metrics.set(DeviceMeasure::kPowerThrottling, (*bits & kPowerAndCurrentBits) != 0, 100);
    metrics.set(DeviceMeasure::kHeatThrottling, (*bits & kHeatBits) != 0, 100);
    metrics.set(DeviceMeasure::kHardwareThrottling, (*bits & kProcessorHotBits) != 0, 100);
  }
  add_throttling(table.residencies, metrics);
  metrics.set(DeviceMeasure::kLinksReceived, table.kilobytes_read, 1024);
  metrics.set(DeviceMeasure::kLinksSent, table.kilobytes_written, 1024);
}

std::string GpuMetricsReader::problem() const {
  // Formats 2 and 3 are those of the graphics in desktop processors, which a job rarely uses.
  constexpr int kLastKnownFormat = 3;
  const GpuMetricsTable table = parse_gpu_metrics(read_text(file_));
  if (table.format <= kLastKnownFormat) return "";
  return fmt::format(
      "amdgpu's gpu_metrics {}.{} is not read, since only 1.x is known; throttling is not "
      "measured, and xGMI traffic only through AMD SMI",
      table.format, table.revision);
}

}  // namespace ringside::devices
