#pragma once

#include "base/files.h"
#include "inspect/devices/device.h"

namespace ringside::devices {

// Reads throttling and xGMI traffic from amdgpu's binary file `gpu_metrics`.
class GpuMetricsReader {
 public:
  explicit GpuMetricsReader(const Path& device_folder) : file_(device_folder / "gpu_metrics") {}

  void operator()(Metrics& metrics);

 private:
  // The firmware counts its cycles, and those in which each limit held the clock down.
  struct Residencies {
    std::uint32_t cycles;
    std::uint32_t processor_hot;
    std::uint32_t power;
    std::uint32_t socket_heat;
    std::uint32_t regulator_heat;
    std::uint32_t memory_heat;
  };

  void add_throttling(const Residencies& now, Metrics& metrics);

  Path file_;
  std::optional<Residencies> before_;
};

}  // namespace ringside::devices
