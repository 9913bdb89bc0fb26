// Other processes, as /proc shows them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace ringside {

// A file of /proc that the kernel writes in one piece, and that is read again and again. Opening it
// costs more than reading it, so it stays open while there are descriptors to spare.
class PolledFile {
 public:
  explicit PolledFile(std::string path) : path_(std::move(path)) {}

  // Empty if it cannot be read, as when its thread has ended.
  std::string read();

 private:
  std::string path_;
  Descriptor file_;
};

// The addresses where a process's variables begin and end. They change with each exec, also of the
// same program, and reach their last values only when the variables can be read.
using EnvironmentRange = std::pair<std::uint64_t, std::uint64_t>;

struct ProcessStatus {
  std::string name;
  pid_t parent = 0;
  // Tells a process from a later one with the same pid.
  std::uint64_t start_ticks = 0;
  // The process has ended, and its parent has not reaped it yet.
  bool zombie = false;
  // By a signal, such as SIGSTOP.
  bool stopped = false;
  // As wait(2) will give it; 0 until the process begins to exit.
  int wait_status = 0;
  std::uint64_t threads = 0;
  // Totals over all threads, including ended ones.
  std::uint64_t minor_faults = 0;
  std::uint64_t major_faults = 0;
  double user_seconds = 0;
  double kernel_seconds = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t virtual_bytes = 0;
  EnvironmentRange environment;
};

std::optional<ProcessStatus> read_process_status(pid_t pid);
// From the text of /proc/PID/stat.
std::optional<ProcessStatus> parse_process_status(const std::string& line);

// Both lists are sorted.
std::vector<pid_t> list_processes();
std::vector<pid_t> list_threads(pid_t pid);
// This process's open descriptors, apart from the standard streams.
std::vector<int> list_descriptors();
// Closes all of those but one.
void close_descriptors_except(int kept);

// Empty if the thread has ended.
std::string name_of_thread(pid_t pid, pid_t thread);

// What a thread's read and write calls have moved, or with 0 those of all the process's threads.
std::uint64_t bytes_read_and_written(pid_t pid, pid_t thread = 0);

// How often a thread has gone to sleep.
std::uint64_t times_blocked(pid_t pid, pid_t thread);

// Of all its threads.
std::vector<pid_t> list_children(pid_t pid);

// How many processes the kernel has killed for lack of memory, in any cgroup.
std::uint64_t count_out_of_memory_kills();

// The id of a process or thread in its own PID namespace; 0 if it has ended.
pid_t innermost_pid(pid_t pid);

// Our pid for the process that calls itself `own_pid` in the given PID namespace, or 0.
pid_t translate_pid(std::uint64_t its_namespace, pid_t own_pid);

// Follows one process, which need not be our child, to its end.
class ProcessHandle {
 public:
  explicit ProcessHandle(pid_t pid);

  pid_t pid() const { return pid_; }
  bool has_ended();
  // Reads the two things that change with exec.
  void refresh();
  // As has_ended() or refresh() last saw it.
  const std::string& name() const { return name_; }
  EnvironmentRange environment() const { return environment_; }
  // Much cheaper than has_ended(), where Linux has pidfds.
  bool may_have_ended() const;
  // As wait(2) gives it, or -1. Before Linux 6.15 it is known only if has_ended() looked between
  // the start of the exit and the parent's wait.
  int wait_status() const;
  void send_signal(int number);

 private:
  pid_t pid_;
  Descriptor pidfd_;
  // The process's own file would add up all of its threads.
  PolledFile main_thread_status_;
  std::optional<std::uint64_t> start_ticks_;
  int seen_status_ = -1;
  std::string name_;
  EnvironmentRange environment_;
};

// The address that a proxy of MPICH's launcher was told to report to, or "".
std::string read_mpich_launcher_address(pid_t proxy);

}  // namespace ringside
