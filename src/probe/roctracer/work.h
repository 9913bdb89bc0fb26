#pragma once

#include "probe/gpu/activity.h"
#include "probe/roctracer/library.h"

namespace ringside::roctracer {

// The pool in which finished work waits until it is flushed; null if roctracer refuses.
void* trace_work(const Library& library, const gpu::ActivitySink& sink);

}  // namespace ringside::roctracer
