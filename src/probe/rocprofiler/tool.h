#pragma once

namespace ringside::rocprofiler {

// They make rocprofiler-register start the SDK whether or not it knows of a tool.
inline constexpr const char* kForceLoadVariable = "ROCPROFILER_REGISTER_FORCE_LOAD";
inline constexpr const char* kSdkPathVariable = "ROCPROFILER_REGISTER_LIBRARY";

// Starts the rocprofiler-sdk that belongs to this rocprofiler-register, with us as its tool, unless
// it is unknown, nothing is to be recorded, or the job comes first. It may set those variables.
void become_tool(const char* register_path);

}  // namespace ringside::rocprofiler
