// Shares the sample signal with the job. The job sets its handler and its mask as ever, and reads
// back what it set, while the kernel has our handler, and the signal unblocked.
#pragma once

namespace ringside::host {

// Must precede any signal handler of the job, whether or not there will be samples.
void find_signal_functions();
void take_over_sample_signal();

// For a new thread. The job sees the signal as blocked if its creator or its real mask blocked it.
void unblock_sample_signal(bool blocked_for_creator);
bool job_has_blocked_sample_signal();

// In the child of a fork.
void note_fork_for_signals();

}  // namespace ringside::host
