#pragma once

#include "probe/api/tracer.h"
#include "probe/rocprofiler/sdk.h"

namespace ringside::rocprofiler {

// False if the SDK refuses.
bool trace_rccl_calls(const Sdk& sdk, const probe::LibraryTracer& tracer);

}  // namespace ringside::rocprofiler
