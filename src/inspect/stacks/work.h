#pragma once

#include "inspect/stacks/native.h"

namespace ringside {

// Watches the program's threads for a moment. A loop that only polls or
// spins is no work. `stacks` has their frames and threads.
Work find_work(pid_t pid, const Stacks& stacks, NativeStacks& native);

}  // namespace ringside
