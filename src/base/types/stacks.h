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

  std::uint64_t key() const { return serial; }
  bool operator==(const StackFrame&) const = default;
};

}  // namespace ringside
