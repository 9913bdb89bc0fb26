#include "inspect/stacks/thread_wait.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>

#include "inspect/stacks/system_calls.h"

namespace ringside {
namespace {

constexpr Nanoseconds kLongestPause = 100 * kMillisecond;

template <std::size_t Size>
bool begins_like(std::string_view name, const std::array<std::string_view, Size>& beginnings) {
  return std::ranges::any_of(beginnings, [&](auto each) { return name.starts_with(each); });
}

std::string module_name(const StackFrame& frame) { return Path(frame.module).filename(); }

// The functions are for those that are linked statically.
bool is_of_communication(const StackFrame& frame) {
  constexpr auto kModules = std::to_array<std::string_view>(
      {"libnccl", "librccl", "libnvshmem", "libmpi", "libopen-", "libpmi", "libprrte", "mca_",
       "libuc", "libfabric", "libgloo"});
  constexpr auto kFunctions = std::to_array<std::string_view>(
      {"nccl", "rasThread", "bootstrapRoot", "ompi_", "pmix_", "MPID", "gloo::", "c10d::"});
  return begins_like(module_name(frame), kModules) || begins_like(frame.function, kFunctions);
}

// These listen for the job's other ranks, and wait for their own work.
bool is_of_runtime(const StackFrame& frame) {
  constexpr auto kModules =
      std::to_array<std::string_view>({"libcuda", "libamdhip", "libhsa", "libtorch", "libc10",
                                       "libjax", "xla_", "libomp", "libiomp"});
  return is_of_communication(frame) || begins_like(module_name(frame), kModules);
}

// Anybody's stack begins in these, so one that could not be unwound further has no known owner.
bool is_of_system(const StackFrame& frame) {
  constexpr auto kModules = std::to_array<std::string_view>(
      {"libc.so", "libc-", "libpthread", "libstdc++", "libevent", "libringside-"});
  return frame.module.empty() || begins_like(module_name(frame), kModules);
}

bool has_function(std::span<const StackFrame> frames, std::string_view part) {
  return std::ranges::any_of(frames, [&](const StackFrame& frame) {
    return frame.function.find(part) != std::string::npos;
  });
}

bool receives_from_zeromq(const StackFrame& frame) {
  constexpr auto kFunctions =
      std::to_array<std::string_view>({"zmq_recv", "zmq_msg_recv", "zmq_poll", "zmq_ppoll"});
  return begins_like(frame.function, kFunctions);
}

// On a condition variable or a semaphore. The C library waits for those with a bit set, and for
// plain mutexes without; a join is not private.
bool waits_for_signal(const BlockedThread& thread, std::span<const StackFrame> in_system,
                      const StackFrame& caller) {
  if (has_function(in_system, "pthread_cond_")) {
    // Python's only condition variable is that of its interpreter lock.
    return !begins_like(module_name(caller),
                        std::to_array<std::string_view>({"python", "libpython"}));
  }
  const auto operation = static_cast<int>(thread.arguments[1]) & ~FUTEX_CLOCK_REALTIME;
  return operation == FUTEX_WAIT_BITSET_PRIVATE && !has_function(in_system, "rwlock") &&
         !has_function(in_system, "mutex");
}

}  // namespace

bool spins_in_openmp(std::span<const StackFrame> frames) {
  const auto caller = std::ranges::find_if_not(frames, is_of_system);
  return caller != frames.end() &&
         begins_like(module_name(*caller),
                     std::to_array<std::string_view>({"libomp", "libiomp", "libgomp"}));
}

bool runs_for_program(std::span<const StackFrame> frames) {
  const auto caller = std::ranges::find_if_not(frames, is_of_system);
  if (caller == frames.end() || std::ranges::any_of(frames, is_of_communication)) return false;
  // A GPU's runtime yields while the GPU computes. The program does so only to wait.
  const std::span<const StackFrame> in_system(frames.begin(), caller);
  return is_of_runtime(*caller) ||
         !(has_function(in_system, "sched_yield") || has_function(in_system, "pthread_spin"));
}

ThreadWait find_thread_wait(const BlockedThread& thread, std::span<const StackFrame> frames,
                            bool is_whole, const ProcessMemory& memory, Descriptors& descriptors) {
  const auto caller = std::ranges::find_if_not(frames, is_of_system);
  // A whole stack has no other frame if the thread's function ended in a tail call.
  if ((caller == frames.end() && !is_whole) || std::ranges::any_of(frames, is_of_runtime)) {
    return ThreadWait::kOther;
  }
  if (std::ranges::any_of(frames, receives_from_zeromq)) return ThreadWait::kRequests;

  const std::span<const StackFrame> in_system(frames.begin(), caller);
  // After a stop, such as for an earlier stack, a call goes on under another number.
  long call = thread.call;
  if (call == SYS_restart_syscall && has_function(in_system, "sleep")) call = SYS_clock_nanosleep;
  if (call == SYS_restart_syscall) call = has_function(in_system, "poll") ? SYS_ppoll : SYS_futex;
  if (const std::optional<Nanoseconds> length = length_of_sleep(call, thread, memory)) {
    return *length <= kLongestPause ? ThreadWait::kPause : ThreadWait::kOther;
  }
  if (call == SYS_futex) {
    return caller != frames.end() && waits_for_signal(thread, in_system, *caller)
               ? ThreadWait::kQueue
               : ThreadWait::kOther;
  }
  ThreadWait wait = ThreadWait::kOther;
  for (const int descriptor : awaited_descriptors(call, thread, memory)) {
    wait = std::max(wait, descriptors.wait_on(descriptor));
    if (wait == ThreadWait::kRequests) break;
  }
  return wait;
}

}  // namespace ringside
