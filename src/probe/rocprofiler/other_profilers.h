// The SDK accepts tools only as it starts, and its start shuts out AMD's older tracers. So starting
// it would break a job's own profiler, however much later the job begins to use that.
#pragma once

#include <optional>

#include "probe/gpu/activity.h"
#include "probe/hooks/module.h"

namespace ringside::rocprofiler {

// The variable that names a profiler for this job, as rocprofv3 sets one; or null.
const char* variable_naming_profiler();

// The file of an SDK tool that every library can see, so that the next table starts the SDK; or
// null.
const char* global_tool();

// The file of a profiler that the job has loaded and may use later; or null.
const char* dormant_profiler();

// Tells the user that this sign of the job's own profiler keeps us out.
void leave_to_job(const char* sign, const gpu::ActivitySink& sink);

// What torch.profiler records AMD's GPUs with: roctracer up to PyTorch 2.11, and then the SDK.
enum class TorchTracer { kNone, kRoctracer, kSdk };
TorchTracer find_torch_tracer();

// The first whose file name begins so.
std::optional<probe::Module> loaded_library(const char* prefix);

}  // namespace ringside::rocprofiler
