// The SDK accepts tools only as it starts, and its start shuts out AMD's older tracers. So starting
// it would break a job's own profiler, however much later the job begins to use that.
#pragma once

namespace ringside::rocprofiler {

// The variable that names a profiler for this job, as rocprofv3 sets one; or null.
const char* variable_naming_profiler();

// The file of a profiler that the job has loaded and may use later; or null.
const char* dormant_profiler();

// The path of the loaded library whose file name begins so; or null.
const char* loaded_library(const char* prefix);

}  // namespace ringside::rocprofiler
