#pragma once

namespace ringside::host {

// Opens the calling thread's perf counters and hands them to the agent. So they count from the
// thread's first instruction to its last, and the job keeps no descriptor of ours.
void hand_over_counters();

}  // namespace ringside::host
