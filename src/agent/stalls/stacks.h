#pragma once

#include <sys/types.h>

#include "inspect/stacks/stacks.h"
#include "storage/log.h"

namespace ringside {

// The Python and native stacks of every thread of a process. The work is done by a helper process,
// so that it can time out, and a crash in reading debug information costs nothing else.
Stacks take_stacks(pid_t pid);

// Replaces the process's stacks. `taken` is on the clock of its tables.
void store_stacks(Stacks stacks, std::uint64_t request, Nanoseconds taken, ProcessLog& process);

// The subcommand that makes this program the helper, and its work, which goes to standard output.
inline constexpr const char* kStackHelperCommand = "internal-stacks";
void run_stack_helper(pid_t pid);

}  // namespace ringside
