// One sleeping thread per process asks the runtime which marks the GPU has passed, and writes that
// into the ring. It never waits for the GPU, and never touches one of the job's streams.
#pragma once

#include <functional>

#include "probe/stream/queue.h"

namespace ringside::probe::stream {

// The result stays valid for good. Neither of these waits for the poller, or calls the runtime.
Gpu& find_gpu(Runtime& runtime, Context context);
// It is polled until its owner has dropped it and all in it has ended. Null if no thread can be
// started.
std::shared_ptr<Queue> open_queue(Gpu& gpu);

// Brings the ring up to date.
void poll_now();
// The same once a GPU is known, for a thread that must never be held up by the runtime. It gives up
// after a while.
void await_poll();

bool knows_any_gpu();
// Asks nothing while `destroy` runs, and nothing more about the context if that returns true.
void destroy_context(Runtime& runtime, Context context, const std::function<bool()>& destroy);

// Returns once no query is under way. Pauses nest.
void pause_queries(Runtime& runtime);
void resume_queries(Runtime& runtime);

// False once the process has begun to exit, when the runtime may be shutting down.
bool is_polling();

}  // namespace ringside::probe::stream
