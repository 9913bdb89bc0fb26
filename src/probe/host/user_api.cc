// include/ringside/ringside.h, and the call by which the profiler plugin traces proxy steps.
#include <bit>

#include "probe/host/selection.h"
#include "probe/step_tracing.h"

#pragma GCC visibility push(default)
#include "ringside/ringside.h"
#pragma GCC visibility pop

namespace host = ringside::host;
using ringside::buffer::AnnotationType;
using ringside::buffer::kUserNesting;

void ringside_region_begin(const char* name) { host::begin_selectable_region(kUserNesting, name); }
void ringside_region_end() { host::end_selectable_region(kUserNesting); }

void ringside_annotate_text(const char* key, const char* value) {
  host::annotate(kUserNesting, key, AnnotationType::kText, 0, value);
}
void ringside_annotate_int(const char* key, int64_t value) {
  host::annotate(kUserNesting, key, AnnotationType::kInteger, value);
}
void ringside_annotate_double(const char* key, double value) {
  host::annotate(kUserNesting, key, AnnotationType::kDouble, std::bit_cast<std::uint64_t>(value));
}

void ringside_mark(const char* name) { host::mark(kUserNesting, name); }
void ringside_counter(const char* name, double value) { host::set_counter(name, value); }

void ringside_pause() { host::pause_by_program(true); }
void ringside_resume() { host::pause_by_program(false); }
void ringside_pause_thread() { host::set_thread_paused(true); }
void ringside_resume_thread() { host::set_thread_paused(false); }

ringside::probe::StepTracer ringside_internal_step_tracer() {
  return host::settings().traces ? host::note_proxy_stage : nullptr;
}
