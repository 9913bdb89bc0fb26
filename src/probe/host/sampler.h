// Samples of running threads. A thread is interrupted only by clocks that count its own CPU time,
// and only in user code, so no system call fails with EINTR. The agent samples blocked threads.
#pragma once

#include <csignal>

namespace ringside::host {

// SIGURG is ignored by default, so one that outlives our handler, as through exec, does no harm.
inline constexpr int kSampleSignal = SIGURG;

// For the calling thread.
void start_sampling();
// A signal handler may call these two.
bool has_sample_clocks();
void stop_sample_clocks();
void end_sampling();
// In the child of a fork, which has none of the clocks.
void forget_parents_sampler();

// In the signal's handler. Returns false if the signal is the job's own.
bool take_sample(const siginfo_t& signal, const ucontext_t& context);

// Whether any thread has been sampled since the last call.
bool were_samples_taken();

}  // namespace ringside::host
