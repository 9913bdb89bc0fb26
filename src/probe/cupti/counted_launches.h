// Chooses the launches whose counters are read.
//
// Counting makes a launch wait until the GPU is idle. A collective ends only if its peers get on,
// and they may need this process's next launch first. So nothing is counted while a collective, or
// a graph that may hold one, is under way; nor during a capture, which the wait would break.
#pragma once

#include "probe/cupti/library.h"
#include "probe/gpu/activity.h"

namespace ringside::cupti {

// Does nothing unless the user has asked for counters. Both arguments must last.
void start_counting(const Library& library, const gpu::ActivitySink& sink);
// Leaves CUPTI's callbacks and the counters free for the job.
void stop_counting();

}  // namespace ringside::cupti
