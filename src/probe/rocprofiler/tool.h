#pragma once

namespace ringside::rocprofiler {

// These make rocprofiler-register start the SDK whether or not it knows of a tool.
inline constexpr const char* kForceLoadVariable = "ROCPROFILER_REGISTER_FORCE_LOAD";
inline constexpr const char* kSdkPathVariable = "ROCPROFILER_REGISTER_LIBRARY";

// Starts the rocprofiler-sdk beside this rocprofiler-register, with us as its tool, unless it is an
// unknown version, nothing is recorded, or the job has a profiler. May set those variables.
void become_tool(const char* register_path);

}  // namespace ringside::rocprofiler
