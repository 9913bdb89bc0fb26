#include "probe/roctracer/session.h"

#include "probe/roctracer/calls.h"
#include "probe/roctracer/work.h"

namespace ringside::roctracer {
namespace {

Library the_library;
const gpu::ActivitySink* session_sink = nullptr;
void* session_pool = nullptr;
bool was_replaced = false;

// PyTorch's profiler opens the default pool, as other profilers do, and we never do.
bool job_uses_roctracer() { return the_library.default_pool(nullptr) != nullptr; }

void flush_session(bool is_last) {
  if (!was_replaced && job_uses_roctracer()) {
    was_replaced = true;
    session_sink->note(
        "it began to use roctracer itself, so its later GPU activity is not recorded", true);
  }
  // Destructors still call HIP after roctracer's own have run.
  if (is_last && !was_replaced) {
    the_library.disable_calls(abi::Domain::kCalls);
    the_library.disable_work(abi::Domain::kWork);
  }
  if (session_pool != nullptr) the_library.flush(session_pool);
}

}  // namespace

void begin_session(const probe::Module& module, const gpu::ActivitySink& sink) {
  if (!the_library.look_up(module) || the_library.major() != abi::kMajor) {
    return sink.note(
        "GPU activity is not recorded: its roctracer is not used, since only version 4 is known",
        true);
  }
  if (job_uses_roctracer()) {
    return sink.note(
        "GPU activity is not recorded, since the job has a profiler of its own (it uses roctracer)",
        true);
  }
  session_sink = &sink;
  session_pool = trace_work(the_library, sink);
  if (!trace_calls(the_library, sink) || session_pool == nullptr) {
    sink.note("GPU activity is missing: roctracer refused to report all of it", true);
  }
  sink.keep_flushing(flush_session);
}

}  // namespace ringside::roctracer
