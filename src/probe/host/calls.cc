#include "probe/host/calls.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace ringside::host {

[[gnu::tls_model("initial-exec")]] constinit thread_local CallingThread calling_thread{};

namespace {

using probe::Entered;
using probe::TracedCall;

constexpr std::uint32_t kCallsBetweenChecks = 256;

struct CallName {
  const char* text;
  std::uint8_t nesting;
};

// A forked child keeps these. Name 0 is not used.
CallName* call_names = nullptr;
std::uint32_t last_call_name = 0;
// The child of a vfork has another pid, and must not make a buffer in its parent's memory.
pid_t calling_process = 0;
const probe::SampleRestorer* restorer = nullptr;

std::uint32_t define_call_name(std::uint8_t nesting, const char* text) {
  if (!settings().categories.has(buffer::category_of(nesting))) return 0;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    const SyscallGuard guard;
    void* memory = mmap(nullptr, buffer::kCallNames * sizeof(CallName), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    call_names = memory != MAP_FAILED ? static_cast<CallName*>(memory) : nullptr;
    calling_process = getpid();
    marker_stream();
  });
  if (call_names == nullptr || shared::load(last_call_name) >= buffer::kCallNames) return 0;
  const std::uint32_t name = shared::claim(last_call_name);
  if (name >= buffer::kCallNames) return 0;
  call_names[name] = {text, nesting};
  return name;
}

bool is_on_signal_stack() {
  const SyscallGuard guard;
  stack_t stack{};
  return sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_ONSTACK) != 0;
}

// Whether a signal handler, or a function that the job interposes, has come in the midst of a
// record.
bool has_interrupted(std::uintptr_t place) {
  MarkerStream* out = thread_markers.out;
  if (calling_thread.busy_at == 0) return out != nullptr && out->stream.is_writing();
  if (place < calling_thread.busy_at || is_on_signal_stack()) return true;
  // A handler has left by longjmp.
  if (out != nullptr) out->stream.forget_writer();
  return false;
}

void postpone(std::uint32_t name) {
  ThreadCalls* calls = calling_thread.calls;
  for (std::size_t tries = 0; calls != nullptr && tries < calls->postponed.size(); ++tries) {
    ThreadCalls::Postponed& slot = calls->postponed[(name + tries) % calls->postponed.size()];
    if (!shared::replace(slot.name, 0U, name) && slot.name != name) continue;
    shared::claim(slot.count);
    shared::store(calls->has_postponed, true);
    return;
  }
  count_lost_event();
}

bool send_name(ThreadCalls& calls, std::uint32_t name) {
  if (calls.has_sent(name)) return true;
  if (!thread_markers.out->stream.write(buffer::Kind::kCallName, call_names[name].nesting,
                                        processor::ticks(), bytes_of(std::uint64_t{name}),
                                        cut_text(call_names[name].text))) {
    return false;
  }
  calls.sent[name / 64] |= std::uint64_t{1} << name % 64;
  return true;
}

bool add_to_count(ThreadCalls& calls, std::uint32_t name, std::uint64_t amount) {
  std::uint64_t*& block = calls.counts[name / buffer::kBlockWords];
  const bool is_named = send_name(calls, name);
  if (is_named && block == nullptr && own_buffer() != nullptr) {
    const SyscallGuard guard;
    buffer::CallCounts counts{
        .first_name = static_cast<std::uint32_t>(name / buffer::kBlockWords * buffer::kBlockWords)};
    block = take_block(counts.block);
    if (block != nullptr &&
        !thread_markers.out->stream.write(buffer::Kind::kCallCounts, 0, processor::ticks(),
                                          bytes_of(counts))) {
      give_back_block(counts.block);
      block = nullptr;
    }
  }
  if (!is_named || block == nullptr) {
    count_lost_event();
    return false;
  }
  shared::store(*calls.count_of(name), *calls.count_of(name) + amount);
  return true;
}

void count_postponed(ThreadCalls& calls) {
  if (!__atomic_exchange_n(&calls.has_postponed, false, __ATOMIC_ACQ_REL)) return;
  for (ThreadCalls::Postponed& slot : calls.postponed) {
    if (shared::load(slot.count) == 0) continue;
    add_to_count(calls, slot.name, __atomic_exchange_n(&slot.count, 0, __ATOMIC_ACQ_REL));
  }
}

// No handler may run meanwhile, since there would be nowhere to count its calls.
void make_thread_calls(std::uintptr_t place) {
  const SyscallGuard guard;
  const std::uint64_t all = UINT64_MAX;
  std::uint64_t before = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof before);
  if (calling_thread.calls == nullptr) {
    const RecordingCall recording(place);
    if (getpid() == calling_process && marker_stream() != nullptr) {
      calling_thread.calls = static_cast<ThreadCalls*>(map_private_memory(sizeof(ThreadCalls)));
    }
  }
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
}

// Null if the thread cannot record.
ThreadCalls* ready_calls() {
  if (calling_thread.calls == nullptr) return nullptr;
  if (thread_markers.out == nullptr || !thread_markers.out->stream.has_begun()) {
    if (getpid() != calling_process || marker_stream() == nullptr) return nullptr;
  }
  count_postponed(*calling_thread.calls);
  return calling_thread.calls;
}

// Returns whether the agent now knows of exactly the calls that are open.
bool time_open_calls(ThreadCalls& calls, std::uint8_t nesting) {
  OpenCalls& open = calls.open(nesting);
  Stream& stream = thread_markers.out->stream;
  if (open.owes_end) {
    if (!stream.write({buffer::Kind::kEnd, nesting, open.timed, processor::ticks()})) return false;
    open.owes_end = false;
  }
  for (; open.timed < open.depth; ++open.timed) {
    const OpenCalls::Call& call = open.calls[open.timed];
    if (!stream.write(buffer::Head::of_call(call.name, call.began))) return false;
    std::uint64_t& count = *calls.count_of(call.name);
    shared::store(count, count - 1);
  }
  return true;
}

void end_innermost_call(ThreadCalls& calls, std::uint8_t nesting) {
  OpenCalls& open = calls.open(nesting);
  const std::uint64_t now = processor::ticks();
  if (open.timed < open.depth && now - open.innermost().began > kTicksOfLongCall) {
    time_open_calls(calls, nesting);
  }
  if (open.timed == open.depth--) {
    open.owes_end =
        !thread_markers.out->stream.write({buffer::Kind::kEnd, nesting, --open.timed, now});
  }
}

Entered record_call(TracedCall call, bool sees_end) {
  if (is_paused()) return Entered::kWithoutEnd;
  const std::uintptr_t place = place_on_stack(call.nesting, call.position);
  if (has_interrupted(place)) {
    postpone(call.name);
    return Entered::kWithoutEnd;
  }
  if (calling_thread.calls == nullptr) make_thread_calls(place);
  const RecordingCall recording(place);
  ThreadCalls* calls = ready_calls();
  if (calls == nullptr) return Entered::kWithoutEnd;
  OpenCalls& open = calls->open(call.nesting);
  // A signal stack may lie above the thread's own, whose calls go on.
  if (open.has_left_innermost(call) && is_on_signal_stack()) sees_end = false;
  while (sees_end && open.has_left_innermost(call)) end_innermost_call(*calls, call.nesting);
  if (calls->calls_until_check == 0) {
    calls->is_crowded = is_buffer_crowded();
    calls->calls_until_check = kCallsBetweenChecks;
  }
  if (!sees_end || open.is_full()) {
    add_to_count(*calls, call.name, 1);
    return Entered::kWithoutEnd;
  }
  const bool may_time =
      !calls->is_crowded && send_name(*calls, call.name) && time_open_calls(*calls, call.nesting);
  const std::uint64_t now = processor::ticks();
  if (may_time && thread_markers.out->stream.write(buffer::Head::of_call(call.name, now))) {
    ++open.timed;
  } else {
    calls->is_crowded = true;
    if (!add_to_count(*calls, call.name, 1)) return Entered::kWithoutEnd;
  }
  open.calls[open.depth++] = {call.position, now, call.name};
  return Entered::kYes;
}

void leave_call(std::uint8_t nesting, std::uintptr_t position) {
  const std::uintptr_t place = place_on_stack(nesting, position);
  if (calling_thread.calls == nullptr || has_interrupted(place)) return;
  // Counting may itself call a traced function that the job interposes.
  int rounds = 4;
  do {
    const RecordingCall recording(place);
    ThreadCalls* calls = ready_calls();
    if (calls == nullptr) return;
    const OpenCalls& open = calls->open(nesting);
    while (open.depth > 0 && open.innermost().position <= position) {
      end_innermost_call(*calls, nesting);
    }
  } while (shared::load(calling_thread.calls->has_postponed) && --rounds > 0);
}

void leave_innermost_call(std::uint8_t nesting) {
  if (calling_thread.calls == nullptr) return;
  const OpenCalls& open = calling_thread.calls->open(nesting);
  if (open.depth > 0) leave_call(nesting, open.innermost().position);
}

void drop_thread_calls() {
  if (ThreadCalls* calls = std::exchange(calling_thread.calls, nullptr)) {
    munmap(calls, sizeof(ThreadCalls));
  }
}

constexpr probe::CallRecorder kCallRecorder = {
    define_call_name,
    try_enter_call,
    try_leave_call,
    [](TracedCall call) { return record_call(call, true); },
    leave_call,
    leave_innermost_call,
    [](TracedCall call) { record_call(call, false); },
    [](const probe::SampleRestorer* given) { shared::store(restorer, given); }};

}  // namespace

const probe::SampleRestorer* sample_restorer() { return shared::load(restorer); }

void end_thread_calls_and_markers() {
  // pthread_exit and cancellation end them all.
  calling_thread.busy_at = 0;
  leave_call(buffer::kFunctionNesting, UINTPTR_MAX);
  // The agent frees the counts with the stream, so no handler may make new ones in between.
  const RecordingCall recording(UINTPTR_MAX);
  drop_thread_calls();
  end_thread_markers();
}

void forget_parents_calls() {
  drop_thread_calls();
  calling_process = getpid();
}

}  // namespace ringside::host

extern "C" [[gnu::visibility("default")]] const ringside::probe::CallRecorder*
ringside_internal_call_recorder() {
  return &ringside::host::kCallRecorder;
}
