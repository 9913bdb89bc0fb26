// A stack often shows only that its thread waits. This finds what for: another thread, a child
// process, a file or a connection.
#pragma once

#include <map>

#include "inspect/stacks/stacks.h"

namespace ringside {

// Fills in the threads of `stacks`, and adds the frames of the processes that they wait for.
// `python_threads` is as in PythonStacks.
void follow_waits(pid_t pid, const std::map<std::uint64_t, pid_t>& python_threads, Stacks& stacks);

}  // namespace ringside
