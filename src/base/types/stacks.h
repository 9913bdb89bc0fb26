// Where a process made a call, and where its threads stand.
#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"
#include "base/types/collectives.h"

namespace ringside {

// One frame of a call site.
struct SiteFrame {
  // From 1.
  std::uint16_t id = 0;
  // An earlier site, or 0.
  std::uint16_t caller = 0;
  Language language = Language::kNative;
  std::string function;
  std::string file;
  std::int32_t line = 0;
  std::string module;
  // As the module was linked.
  std::uint64_t address = 0;

  std::uint64_t key() const { return id; }
  bool operator==(const SiteFrame&) const = default;
};

// Work that takes long in a healthy job, and that a process has been seen to get on with.
enum class Work : std::uint8_t {
  kNone,
  kCompiling,
  kImporting,
  kSaving,
  kInputOutput,
  kComputing,
  kLoading
};

constexpr const char* describe(Work work) {
  return entry_for(
      std::array{"working", "compiling", "importing modules", "saving or loading a checkpoint",
                 "reading or writing", "computing", "loading a library to trace"},
      work);
}

// The latest time that a process's stacks were asked for.
struct StackSnapshot {
  std::uint64_t request = 0;
  Nanoseconds taken = 0;
  // Why stacks are missing, if some are.
  std::string problem;
  // The stacks show the process waiting for requests; and it has been seen to do so at any time.
  Flag is_idle = 0;
  Flag is_server = 0;
  // When stacks last showed it busy after the ones before had shown it idle.
  Nanoseconds idle_until = 0;
  // What it was busy with when stacks last showed it at work, and when that was.
  Work work = Work::kNone;
  Nanoseconds worked_until = 0;
  // Its program has not run from then until `taken`, nor has anything beside it; or 0.
  Nanoseconds still_since = 0;
  // The variable in which the program counts its steps, or "", and its value.
  std::string step_name{};
  std::int32_t step = 0;
  // Only of `ringside snapshot`, which looks twice: when it first did; whether the main thread has
  // gone on to another place or step since; and whether it has stayed blocked.
  Nanoseconds first_taken = 0;
  Flag has_moved = 0;
  Flag stays_blocked = 0;
  // Also only of that: the bus id of its GPU, and how busy that is in percent, or -1.
  std::string gpu{};
  std::int32_t gpu_busy = -1;

  static std::uint64_t key() { return 0; }
  bool operator==(const StackSnapshot&) const = default;
};

// What a thread of the job's own is blocked on, in the order of what that says of a server.
enum class ThreadWait : std::uint8_t {
  kOther,
  // A sleep as short as that between two polls of a queue.
  kPause,
  // A condition variable or the like, which another thread signals.
  kQueue,
  // A listening socket, a client's connection, or standard input.
  kRequests,
};

// What a thread of a process, or of another that it waits for, is held up by.
struct ThreadRecord {
  std::int32_t thread = 0;
  // 0 for the process's own threads.
  std::int32_t pid = 0;
  // The thread that waits for this one, or 0; and what this is to it, as "its DataLoader worker".
  std::int32_t waiter = 0;
  std::string role{};
  // As "opening /data/shard-17 (nfs4 filer:/data)"; "" if its stack says as much.
  std::string blocked_in{};
  // It is blocked, and no timeout that is known will soon end that.
  Flag is_blocked = 0;
  // It wakes up only to see whether the thread that it waits for is done.
  Flag polls = 0;
  // How often it had been woken before its stack was read, and after: reading may wake it.
  std::uint64_t woken_before = 0;
  std::uint64_t woken_after = 0;
  // The thread that has the lock that it waits for with no timeout, or that it joins; or 0.
  std::int32_t lock_holder = 0;
  // These are set for the main thread and those that compute: its id in its own PID namespace;
  // whether it runs, and not for a communication library; and whether it waits for another thread.
  std::int32_t own_id = 0;
  Flag computes = 0;
  Flag awaits_thread = 0;

  std::uint64_t key() const { return static_cast<std::uint32_t>(thread); }
  bool operator==(const ThreadRecord&) const = default;
};

// Frames of one thread and language are adjacent, innermost first.
struct StackFrame {
  std::uint32_t serial = 0;
  std::int32_t thread = 0;
  std::string thread_name;
  Language language = Language::kNative;
  std::string function;
  std::string file;
  std::int32_t line = 0;
  std::string module;
  // From the start of the module.
  std::uint64_t offset = 0;
  // In a thread's innermost native frame.
  ThreadWait wait = ThreadWait::kOther;
  // In a frame of torch.distributed: its argument `src` or `dst`, or -1.
  std::int32_t peer = -1;

  std::uint64_t key() const { return serial; }
  bool operator==(const StackFrame&) const = default;
};

}  // namespace ringside
