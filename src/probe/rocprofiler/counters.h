#pragma once

#include "probe/gpu/activity.h"
#include "probe/rocprofiler/sdk.h"

namespace ringside::rocprofiler {

// Does nothing unless the user has asked for counters. Tells the user of whatever it cannot count.
void count_kernels(const Sdk& sdk, const gpu::ActivitySink& sink);

}  // namespace ringside::rocprofiler
