#pragma once

#include "probe/gpu/activity.h"
#include "probe/rocprofiler/sdk.h"

namespace ringside::rocprofiler {

// Kernels, copies and allocations. False if the SDK refuses one of them.
bool trace_gpu_work(const Sdk& sdk, const gpu::ActivitySink& sink);

}  // namespace ringside::rocprofiler
