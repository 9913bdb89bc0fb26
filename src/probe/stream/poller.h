// One sleeping thread per process asks the runtime which marks the GPU has passed, and writes that
// into the ring. It never waits for the GPU, and never touches one of the job's streams.
#pragma once

#include <functional>

#include "probe/stream/queue.h"

namespace ringside::probe::stream {

// The result stays valid for good. Neither of these waits for the poller, or calls the runtime.
Gpu& find_gpu(Runtime& runtime, Context context);
// The queue is polled until its owner has dropped it and it is empty. Null if no thread can start.
std::shared_ptr<Queue> open_queue(Gpu& gpu);

// Brings the ring up to date.
void poll_now();
// As poll_now(), with a timeout, for a thread that the runtime must not block. A GPU must be known.
void await_poll();

bool knows_any_gpu();
// Null unless a communicator has used the context.
Gpu* known_gpu(const Runtime& runtime, Context context);
// Makes no query while `destroy` runs, and none about the context after that has returned true.
void destroy_context(Runtime& runtime, Context context, const std::function<bool()>& destroy);

// Returns once no query is under way. Pauses nest.
void pause_queries(Runtime& runtime);
void resume_queries(Runtime& runtime);

// False once the process has begun to exit, when the runtime may be shutting down.
bool is_polling();

}  // namespace ringside::probe::stream
