// GPU activity through roctracer, for a PyTorch whose own profiler uses that. rocprofiler-sdk would
// not do: such a PyTorch's wheels have none, and the SDK moves a kernel's completion signal to a
// barrier behind it, so that torch.profiler would time the barrier.
//
// roctracer keeps one callback for each function and one pool for each kind of work. The job's
// profiler replaces ours as it starts, so we need not hand anything over.
#pragma once

#include "probe/gpu/activity.h"
#include "probe/hooks/module.h"

namespace ringside::roctracer {

// Call it once, when HIP has opened the GPUs. A child that is forked later cannot use them, and so
// never fills the pool whose thread it lacks.
void begin_session(const probe::Module& module, const gpu::ActivitySink& sink);

}  // namespace ringside::roctracer
