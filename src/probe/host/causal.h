// A process's part in causal experiments (abi/causal.h). Without --causal these do nothing. All
// leave errno alone, and a signal handler may call all but the first.
#pragma once

#include <ucontext.h>

#include "abi/causal.h"

namespace ringside::host {

// For a thread that is new, and so owes nothing.
void join_experiments();

// For each sample of the calling thread, which stands for `weight` of its time.
void apply_experiment(buffer::Header& header, const ucontext_t& context, Nanoseconds weight);

void pause_as_owed();

// A thread that another wakes has been held up by that one's pauses, so its wait counts as a pause.
// `began` is what begin_wait returned.
Nanoseconds begin_wait();
void end_wait(Nanoseconds began, bool was_woken);

// Null if there are too many.
causal::ProgressPoint* find_progress_point(const char* name);
void visit_progress_point(const char* name);

}  // namespace ringside::host
