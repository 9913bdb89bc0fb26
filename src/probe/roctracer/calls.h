#pragma once

#include "probe/gpu/activity.h"
#include "probe/roctracer/library.h"

namespace ringside::roctracer {

// False if roctracer refuses.
bool trace_calls(const Library& library, const gpu::ActivitySink& sink);

// The graph that this call launched; 0 if it launched none, or was long ago.
std::uint64_t graph_launched_by(std::uint64_t correlation);

}  // namespace ringside::roctracer
