#include "inspect/stacks/thread_capture.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace ringside {
namespace {

constexpr std::size_t kStackCopyBytes = std::size_t{128} * 1024;
// A thread inside a driver may not stop at all. One that runs may first have to wait for a core.
constexpr Nanoseconds kLongestWaitForStop = 100 * kMillisecond;
constexpr Nanoseconds kLongestWaitForCore = kSecond;

// A stop makes other calls fail with EINTR (epoll_wait, a socket with a timeout) or return short
// (write).
bool restarts_after_stop(long call) {
  constexpr std::array kCalls = {SYS_futex,  SYS_nanosleep,     SYS_clock_nanosleep,
                                 SYS_ppoll,  SYS_pselect6,      SYS_wait4,
                                 SYS_waitid, SYS_rt_sigsuspend, SYS_restart_syscall};
  const auto& older = processor::kOlderRestartableCalls;
  return std::find(kCalls.begin(), kCalls.end(), call) != kCalls.end() ||
         std::find(older.begin(), older.end(), call) != older.end();
}

// The status of its next stop, or nothing.
std::optional<int> wait_for_stop(pid_t thread, Nanoseconds patience) {
  const Nanoseconds deadline = monotonic_now() + patience;
  int status = 0;
  pid_t result = 0;
  while ((result = waitpid(thread, &status, __WALL | WNOHANG)) == 0 && monotonic_now() < deadline) {
    sleep_for(kMillisecond / 20);
  }
  return result == thread && WIFSTOPPED(status) ? std::optional(status) : std::nullopt;
}

// One that does not stop in time is let go when this process exits.
std::optional<CapturedThread> capture_stopped(pid_t thread, const ProcessMemory& memory,
                                              Nanoseconds patience) {
  if (ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0) return std::nullopt;
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  const std::optional<int> status = wait_for_stop(thread, patience);
  if (!status) return std::nullopt;
  // It may have stopped on its way to a signal of its own, which it must still get.
  const long own_signal = *status >> 16 == 0 ? WSTOPSIG(*status) : 0;

  std::optional<CapturedThread> captured;
  user_regs_struct registers{};
  iovec vector{&registers, sizeof registers};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &vector) == 0) {
    const auto values = processor::dwarf_registers(registers);
    captured = {{processor::program_counter(registers), {}},
                memory.read(values[processor::kStackPointer], kStackCopyBytes)};
    std::copy(values.begin(), values.end(), captured->state.registers.begin());
    // It was running when we looked, and has entered such a call since.
    if (own_signal == 0 && processor::restart_interrupted_call(registers)) {
      ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &vector);
    }
  }
  ptrace(PTRACE_DETACH, thread, nullptr, own_signal);
  return captured;
}

}  // namespace

ThreadState BlockedThread::state() const {
  ThreadState state{program_counter, {}};
  state.registers[processor::kStackPointer] = stack_pointer;
  return state;
}

std::optional<BlockedThread> where_blocked(pid_t pid, pid_t thread) {
  // The file holds "running", or the call's number, its arguments, and the two pointers.
  const std::string line =
      read_file(fmt::format("/proc/{}/task/{}/syscall", pid, thread)).value_or("");
  const std::vector<std::string_view> fields = split(trim(line), ' ');
  if (fields.size() < 3) return std::nullopt;
  const auto address = [](std::string_view text) {
    return parse_integer<std::uint64_t>(text.substr(2), 16).value_or(0);
  };
  BlockedThread blocked{parse_integer<long>(fields[0]).value_or(-1),
                        address(fields[fields.size() - 2]), address(fields.back())};
  for (std::size_t index = 0; index < std::min(blocked.arguments.size(), fields.size() - 3);
       ++index) {
    blocked.arguments[index] = address(fields[index + 1]);
  }
  return blocked.stack_pointer != 0 ? std::optional(blocked) : std::nullopt;
}

std::map<pid_t, BlockedThread> find_blocked(pid_t pid, const std::vector<pid_t>& threads) {
  constexpr int kLooks = 5;
  std::map<pid_t, BlockedThread> found;
  for (int look = 0; look < kLooks && found.size() < threads.size(); ++look) {
    if (look > 0) sleep_for(kMillisecond);
    for (const pid_t thread : threads) {
      if (found.contains(thread)) continue;
      if (const auto blocked = where_blocked(pid, thread)) found[thread] = *blocked;
    }
  }
  return found;
}

std::optional<CapturedThread> capture_thread(pid_t pid, pid_t thread, const ProcessMemory& memory) {
  const std::optional<BlockedThread> blocked = where_blocked(pid, thread);
  if (!blocked || restarts_after_stop(blocked->call)) {
    const Nanoseconds patience = blocked ? kLongestWaitForStop : kLongestWaitForCore;
    if (auto captured = capture_stopped(thread, memory, patience)) return captured;
  }
  if (!blocked) return std::nullopt;
  return CapturedThread{blocked->state(), memory.read(blocked->stack_pointer, kStackCopyBytes)};
}

}  // namespace ringside
