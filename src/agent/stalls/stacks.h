#pragma once

#include <sys/types.h>

#include <functional>

#include "inspect/stacks/stacks.h"
#include "storage/log.h"

namespace ringside {

// The native and Python stacks of every thread of a process. The work is done by helper processes,
// so that it can time out, and a crash in reading debug information costs nothing else.
// `if_delayed` gets the native stacks ahead, should the Python ones be slow to come.
Stacks take_stacks(pid_t pid, const std::function<void(const Stacks&)>& if_delayed = {});

// Replaces the process's stacks. `taken` is on the clock of its tables.
void store_stacks(Stacks stacks, std::uint64_t request, Nanoseconds taken, ProcessLog& process);

// The subcommand with which this program becomes the native helper, and that helper's work: it
// writes to standard output.
inline constexpr const char* kStackHelperCommand = "internal-stacks";
void run_stack_helper(pid_t pid);

}  // namespace ringside
