// Threads that make GPU runtimes deliver their records.
#pragma once

namespace ringside::host {

void keep_flushing(void (*flush)(bool is_last));
// In the child of a fork.
void forget_parents_flushers();

}  // namespace ringside::host
