#pragma once

#include "base/files.h"
#include "inspect/devices/device.h"
#include "inspect/devices/gpu_metrics_table.h"

namespace ringside::devices {

// Measures throttling and xGMI traffic by amdgpu's binary file `gpu_metrics`.
class GpuMetricsReader {
 public:
  explicit GpuMetricsReader(const Path& device_folder) : file_(device_folder / "gpu_metrics") {}

  void operator()(Metrics& metrics);

  // For the user, if the file has a format that is later than we know. Otherwise empty.
  std::string problem() const;

 private:
  void add_throttling(const GpuMetricsTable::Residencies& now, Metrics& metrics);

  Path file_;
  GpuMetricsTable::Residencies before_;
};

}  // namespace ringside::devices
