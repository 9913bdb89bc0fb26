#pragma once

#include "probe/gpu/activity.h"

namespace ringside::rocprofiler {

// These make rocprofiler-register start the SDK whether or not it knows of a tool.
inline constexpr const char* kForceLoadVariable = "ROCPROFILER_REGISTER_FORCE_LOAD";
inline constexpr const char* kSdkPathVariable = "ROCPROFILER_REGISTER_LIBRARY";

// Starts the rocprofiler-sdk beside this rocprofiler-register, with us as a tool, or says why not.
// May set those variables.
void become_tool(const char* register_path, const gpu::ActivitySink& sink);

}  // namespace ringside::rocprofiler
