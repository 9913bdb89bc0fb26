#include "agent/stalls/idleness.h"

#include <algorithm>

#include "base/files.h"
#include "base/types/frames.h"
#include "storage/window.h"

namespace ringside {
namespace {

const StackFrame* innermost_frame(std::span<const StackFrame> frames, std::int32_t thread,
                                  Language language) {
  const std::span<const StackFrame> own = frames_of_thread(frames, thread, language);
  return own.empty() ? nullptr : own.data();
}

// A server may start a thread for each request, which has ended by now.
std::int32_t serving_thread(const ProcessLog& process, std::span<const StackFrame> frames) {
  std::int32_t last = 0;
  std::int32_t last_to_hand_out = 0;
  for (const CallRecord& call : process.calls) {
    if (call.replay != 0) continue;
    last = call.thread;
    if (hands_out_data(call, process)) last_to_hand_out = call.thread;
  }
  const std::int32_t thread = last_to_hand_out != 0 ? last_to_hand_out : last;
  return innermost_frame(frames, thread, Language::kNative) != nullptr ? thread
                                                                       : process.identity.pid;
}

// To the kernel, Python's locks, joins and queues are all alike.
bool python_waits_for_work(std::span<const StackFrame> frames, std::int32_t thread) {
  const StackFrame* innermost = innermost_frame(frames, thread, Language::kPython);
  if (innermost == nullptr) return true;
  bool is_on_queue =
      innermost->file.ends_with("/futures/thread.py") ||
      (innermost->file.ends_with("/threading.py") && innermost->function.ends_with("wait"));
  for (const StackFrame& frame : frames) {
    if (frame.thread != thread) continue;
    if (frame.file.ends_with("/dataloader.py") || frame.file.ends_with("/futures/_base.py") ||
        frame.file.ends_with("/multiprocessing/pool.py")) {
      return false;
    }
    // SimpleQueue is written in C.
    is_on_queue = is_on_queue || frame.function.starts_with("_queue_") ||
                  Path(frame.module).filename().string().starts_with("_queue.");
  }
  return is_on_queue;
}

}  // namespace

bool hands_out_data(const CallRecord& call, const ProcessLog& process) {
  if (call.function != Function::kBroadcast && call.function != Function::kScatter) {
    return call.function == Function::kSend;
  }
  const CommunicatorRecord* communicator = process.communicators.find(call.communicator);
  return communicator != nullptr && communicator->rank == call.peer;
}

bool waits_for_requests(const ProcessLog& process, std::span<const StackFrame> frames) {
  const std::int32_t thread = serving_thread(process, frames);
  const StackFrame* own = innermost_frame(frames, thread, Language::kNative);
  if (own == nullptr) return false;
  if (own->wait == ThreadWait::kRequests) return true;
  const bool receives_from_any = std::ranges::any_of(process.calls, [&](const CallRecord& call) {
    return call.thread == thread && call.on_host != 0 && is_point_to_point(call.function) &&
           call.peer < 0 && is_unfinished(call, process);
  });
  const bool waits_for_work =
      own->wait == ThreadWait::kPause ||
      (own->wait == ThreadWait::kQueue && python_waits_for_work(frames, thread));
  return (waits_for_work || receives_from_any) &&
         std::ranges::count(frames, ThreadWait::kRequests, &StackFrame::wait) > 0;
}

}  // namespace ringside
