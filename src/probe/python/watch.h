// Records a Python program's exceptions and pauses. The callbacks are C functions, so they add no
// frame to a traceback, and nothing that torch.compile would trace.
#pragma once

#include "probe/python/api.h"

namespace ringside::python {

// For any thread. It does nothing in a process without Python.
void start_watching();

// The rest need the interpreter lock.
void watch_caught_exceptions();
void note_uncaught_exception(Object* exception);
void watch_garbage_collection();
// Watches the parts of PyTorch that have been imported since it was last called.
void watch_torch();

}  // namespace ringside::python
