// One sleeping thread per process asks the runtime which marks the GPU has passed, and writes that
// into the ring. It never waits for the GPU, and never touches one of the job's streams.
#pragma once

#include "probe/stream/queue.h"

namespace ringside::probe::stream {

// It is polled until its owner has dropped it and all in it has ended. Null if no thread can be
// started.
std::shared_ptr<Queue> open_queue(Runtime& runtime, Context context);

// Brings the ring up to date, and destroys the events of the queues that are done with.
void poll_now();

// Returns once no query is under way. Pauses nest.
void pause_queries(Runtime& runtime);
void resume_queries(Runtime& runtime);

// False once the process has begun to exit, when the runtime may be shutting down.
bool is_polling();

}  // namespace ringside::probe::stream
