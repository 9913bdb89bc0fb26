// Finds and loads libcupti, and asks the driver about devices.
#pragma once

#include "base/types/gpu_activity.h"
#include "probe/cupti/profiler_abi.h"
#include "probe/paths.h"

namespace ringside::cupti {

struct Library {
  void* handle = nullptr;
  Functions functions{};
  // These two are whole only with `has_profiler`.
  ProfilerFunctions profiler{};
  DriverFunctions driver{};
  bool has_profiler = false;
  // The library's path and version; or, if there is no handle, why not.
  probe::PathBuffer description{};
};

// The copy that the job has loaded; or else the one that it would most likely load, since a later
// request for the same name gets ours.
Library load_library();
void* find_loaded_library();

// By CUDA's number for the device. 0 if the driver does not say.
gpu::BusId ask_bus_id(std::uint32_t device);

}  // namespace ringside::cupti
