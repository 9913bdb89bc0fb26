// What the GPUs' drivers know, and the PCI tree does not.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "topology/machine.h"

namespace ringside::topology {

using GpusByBus = std::map<BusId, Gpu>;

// From the kernel's KFD topology.
GpusByBus describe_amd_gpus(const std::filesystem::path& root);

// sysfs shows neither an NVIDIA GPU's generation nor its NVLinks. The driver's own NVML does; it is
// loaded if it is there. `candidates` are all NVIDIA GPUs on the bus.
GpusByBus describe_nvidia_gpus(const std::vector<BusId>& candidates,
                               const std::filesystem::path& root);

}  // namespace ringside::topology
