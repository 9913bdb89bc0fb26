#include "probe/host/lifecycle.h"

#include <threads.h>

#include "base/environment.h"
#include "probe/host/calls.h"
#include "probe/host/causal.h"
#include "probe/host/counters.h"
#include "probe/host/gpu_sink.h"
#include "probe/host/markers.h"
#include "probe/host/next.h"
#include "probe/host/sampler.h"
#include "probe/host/selection.h"
#include "probe/host/signals.h"
#include "probe/host/stack_copy.h"
#include "probe/ptrace_permission.h"

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] void* __libc_stack_end;

namespace ringside::host {
namespace {

pthread_key_t thread_end_key;
// Samples or counters are wanted, and we were preloaded, so that we hear of threads and signals.
bool follows_threads = false;

bool samples_running_threads() {
  return follows_threads && settings().sample_clock != SampleClock::kNone;
}

void keep_memory_map() {
  const SyscallGuard guard;
  if (own_buffer() != nullptr && were_samples_taken()) send_memory_map();
}

void follow_thread(bool signal_is_blocked) {
  // This record also announces the thread to the agent.
  set_thread_paused(thread_markers.paused);
  if (open_buffer() == nullptr) return;
  if (settings().counter_count > 0) hand_over_counters();
  if (!samples_running_threads()) return;
  unblock_sample_signal(signal_is_blocked);
  join_experiments();
  start_sampling();
}

void permit_blocked_samples() {
  if (settings().sample_period != 0 && settings().categories.has(Category::kBlocked)) {
    probe::permit_tracing_by_agent(ring_directory());
  }
}

void start_in_child() {
  const SyscallGuard guard;
  forget_parents_sampler();
  forget_parents_calls();
  forget_parents_markers();
  forget_parents_gpu_activity();
  forget_parents_buffer();
  note_fork_for_signals();
  if (!follows_threads) return;
  permit_blocked_samples();
  follow_thread(job_has_blocked_sample_signal());
}

void end_thread(void* /*marker*/) {
  const SyscallGuard guard;
  // Another thread may be waiting to join this one.
  pause_as_owed();
  end_sampling();
  end_thread_calls_and_markers();
}

void prepare_process() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    find_signal_functions();
    pthread_key_create(&thread_end_key, end_thread);
    pthread_atfork(nullptr, nullptr, start_in_child);
    const bool preloaded = variable("LD_PRELOAD").find(kHostProbeName) != std::string_view::npos;
    follows_threads = preloaded && (settings().sample_period != 0 || settings().counter_count > 0);
    if (samples_running_threads()) take_over_sample_signal();
  });
}

[[gnu::constructor]] void start_process() {
  const SyscallGuard guard;
  prepare_process();
  start_selection();
  if (!follows_threads) return;
  permit_blocked_samples();
  StackCopy::find_bounds(__libc_stack_end);
  if (settings().sample_period != 0) send_memory_map();
  follow_thread(false);
}

[[gnu::destructor]] void end_process() { keep_memory_map(); }

template <class Result>
struct ThreadStart {
  Result (*function)(void*);
  void* argument;
  bool signal_is_blocked;
};

template <class Result>
[[gnu::noinline]] std::pair<Result (*)(void*), void*> enter_thread(void* handed_over) {
  const SyscallGuard guard;
  const auto start = *static_cast<ThreadStart<Result>*>(handed_over);
  std::free(handed_over);
  StackCopy::find_bounds(__builtin_frame_address(0));
  follow_thread(start.signal_is_blocked);
  return {start.function, start.argument};
}

// Ends in a tail call, and so stays out of the thread's stacks.
template <class Result>
Result run_thread(void* handed_over) {
  const auto [function, argument] = enter_thread<Result>(handed_over);
  return function(argument);
}

// `create(function, argument)` returns 0 on success.
template <class Result, class Create>
int create_thread(Result (*function)(void*), void* argument, Create create) {
  prepare_process();
  auto* start = follows_threads
                    ? static_cast<ThreadStart<Result>*>(std::malloc(sizeof(ThreadStart<Result>)))
                    : nullptr;
  if (start == nullptr) return create(function, argument);
  *start = {function, argument, job_has_blocked_sample_signal()};
  const int error = create(run_thread<Result>, start);
  if (error != 0) std::free(start);
  return error;
}

}  // namespace

// The loader's own list has a lock, which a forked child may find taken for ever.
void send_memory_map() {
  MarkerStream* out = marker_stream();
  const Descriptor file(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  std::array<char, buffer::kLargestPayload> piece;
  for (std::uint8_t mark = buffer::kFirstPiece; out != nullptr; mark = 0) {
    const ssize_t size = read(file.get(), piece.data(), piece.size());
    if (size < 0) return;
    const std::string_view text(piece.data(), size);
    if (!out->stream.write(buffer::Kind::kMaps, mark, processor::ticks(), text) || size == 0) {
      return;
    }
  }
}

void watch_thread() {
  prepare_process();
  pthread_setspecific(thread_end_key, &thread_end_key);
}

}  // namespace ringside::host

#pragma GCC visibility push(default)
extern "C" {

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                   void* argument) noexcept {
  return ringside::host::create_thread(function, argument, [&](auto start, void* handed_over) {
    return ringside::host::next<pthread_create>("pthread_create")(thread, attributes, start,
                                                                  handed_over);
  });
}

int thrd_create(thrd_t* thread, thrd_start_t function, void* argument) {
  return ringside::host::create_thread(function, argument, [&](auto start, void* handed_over) {
    return ringside::host::next<thrd_create>("thrd_create")(thread, start, handed_over);
  });
}

int dlclose(void* library) noexcept {
  namespace host = ringside::host;
  host::keep_memory_map();
  const int result = host::next<dlclose>("dlclose")(library);
  if (ringside::buffer::Header* header = host::own_buffer()) {
    ringside::shared::claim(header->libraries_closed);
  }
  return result;
}
}
#pragma GCC visibility pop
