#pragma once

#include "symbols/unwinder.h"

namespace ringside {

// A thread's registers and stack, taken so that it cannot tell. It is stopped, for as long as the
// copy takes, only if it is running or in a system call that the kernel restarts. Nothing if it has
// ended.
std::optional<ThreadState> capture_thread(pid_t pid, pid_t thread, const ProcessMemory& memory);

}  // namespace ringside
