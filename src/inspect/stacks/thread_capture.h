#pragma once

#include <map>
#include <tuple>

#include "inspect/symbols/process_memory.h"
#include "inspect/symbols/unwinder.h"

namespace ringside {

// Where a thread sleeps, which can be known without stopping it.
struct BlockedThread {
  // The system call's number; -1 outside any, as in a page fault.
  long call = 0;
  std::uint64_t stack_pointer = 0;
  std::uint64_t program_counter = 0;
  std::array<std::uint64_t, 6> arguments{};

  ThreadState state() const;
  // By place alone, since the stack does not depend on the arguments.
  auto place() const { return std::tuple(call, stack_pointer, program_counter); }
  auto operator<=>(const BlockedThread& other) const { return place() <=> other.place(); }
  bool operator==(const BlockedThread& other) const { return place() == other.place(); }
};

// Nothing if it is running, has ended, or may not be looked at.
std::optional<BlockedThread> where_blocked(pid_t pid, pid_t thread);

// The same for several threads, with a few tries: an event loop is now and then between two waits.
std::map<pid_t, BlockedThread> find_blocked(pid_t pid, const std::vector<pid_t>& threads);

struct CapturedThread {
  ThreadState state;
  // From the stack pointer up.
  std::string stack;
};

// A thread's registers and stack, taken so that it cannot tell. It is stopped, for as long as the
// copy takes, only if it is running or in a system call that the kernel restarts. Nothing if it has
// ended.
std::optional<CapturedThread> capture_thread(pid_t pid, pid_t thread, const ProcessMemory& memory);

}  // namespace ringside
