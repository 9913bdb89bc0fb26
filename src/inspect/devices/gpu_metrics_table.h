// The content of amdgpu's binary file `gpu_metrics`, the same for all its revisions.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ringside::devices {

// A value is absent if the revision lacks it, the driver does not know it, or the file is damaged.
struct GpuMetricsTable {
  // The firmware counts its cycles, and those in which each limit held the clock down.
  enum Residency { kCycles, kProcessorHot, kPower, kSocketHeat, kRegulatorHeat, kMemoryHeat };
  // Drivers differ in the counters' widths, even within one table, so only the low bits are kept.
  using Residencies = std::array<std::optional<std::uint32_t>, 6>;

  int format = 0;
  int revision = 0;
  std::optional<std::uint64_t> throttle_bits;
  Residencies residencies;
  // Over all xGMI links.
  std::optional<double> kilobytes_read;
  std::optional<double> kilobytes_written;
};

// Takes any bytes, in a time proportional to their number.
GpuMetricsTable parse_gpu_metrics(std::string_view bytes);

}  // namespace ringside::devices
