// Whether a blocked thread waits for requests, from its system call and its native stack.
#pragma once

#include <span>

#include "inspect/stacks/descriptors.h"
#include "inspect/stacks/thread_capture.h"

namespace ringside {

ThreadWait find_thread_wait(const BlockedThread& thread, std::span<const StackFrame> frames,
                            bool is_whole, const ProcessMemory& memory, Descriptors& descriptors);

// These two are for the native frames of a thread that is not blocked.
bool spins_in_openmp(std::span<const StackFrame> frames);
bool runs_for_program(std::span<const StackFrame> frames);

}  // namespace ringside
