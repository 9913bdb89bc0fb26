#pragma once

#include "probe/gpu/activity.h"
#include "probe/rocprofiler/sdk.h"

namespace ringside::rocprofiler {

// False if the SDK refuses.
bool trace_hip_calls(const Sdk& sdk, const gpu::ActivitySink& sink);

std::uint64_t graph_being_launched();

}  // namespace ringside::rocprofiler
