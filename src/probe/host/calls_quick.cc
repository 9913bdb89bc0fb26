// The usual case of a traced call. This file is compiled to use only general registers, and must
// call nothing, so that a patched function's arguments and results need not be saved.
#include "probe/host/calls.h"

namespace ringside::host {
namespace {

using probe::Entered;

bool is_at_ease(const CallingThread& self) {
  return self.calls != nullptr && self.busy_at == 0 && !self.calls->has_postponed &&
         thread_markers.out != nullptr && !thread_markers.out->stream.is_writing();
}

bool try_end_calls(std::uint8_t nesting, std::uintptr_t position) {
  const RecordingCall recording(place_on_stack(nesting, position));
  OpenCalls& open = calling_thread.calls->open(nesting);
  const std::uint64_t now = processor::ticks();
  for (; open.depth > 0 && open.innermost().position <= position; --open.depth) {
    if (open.timed < open.depth) {
      if (now - open.innermost().began > kTicksOfLongCall) return false;
    } else if (!open.owes_end && thread_markers.out->stream.try_write(
                                     {buffer::Kind::kEnd, nesting, open.depth - 1, now})) {
      --open.timed;
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

[[gnu::flatten]] Entered try_enter_call(probe::TracedCall call) {
  if (is_paused()) return Entered::kWithoutEnd;
  if (!is_at_ease(calling_thread)) return Entered::kNotReady;
  const RecordingCall recording(place_on_stack(call.nesting, call.position));
  ThreadCalls& calls = *calling_thread.calls;
  OpenCalls& open = calls.open(call.nesting);
  if (calls.calls_until_check == 0 || !calls.has_sent(call.name) || open.has_left_innermost(call)) {
    return Entered::kNotReady;
  }
  const std::uint64_t now = processor::ticks();
  if (calls.is_crowded || open.is_full()) {
    std::uint64_t* count = calls.count_of(call.name);
    if (count == nullptr) return Entered::kNotReady;
    shared::increment(*count);
    if (open.is_full()) return Entered::kWithoutEnd;
  } else if (open.timed == open.depth && !open.owes_end &&
             thread_markers.out->stream.try_write(buffer::Head::of_call(call.name, now))) {
    ++open.timed;
  } else {
    return Entered::kNotReady;
  }
  --calls.calls_until_check;
  open.calls[open.depth++] = {call.position, now, call.name};
  return Entered::kYes;
}

// A handler may have come meanwhile, and this may be the thread's last chance to count its calls.
[[gnu::flatten]] bool try_leave_call(std::uint8_t nesting, std::uintptr_t position) {
  return is_at_ease(calling_thread) && try_end_calls(nesting, position) &&
         !shared::load(calling_thread.calls->has_postponed);
}

}  // namespace ringside::host
