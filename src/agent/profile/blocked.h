#pragma once

#include "abi/event_buffer.h"
#include "agent/profile/code_history.h"
#include "agent/profile/followed.h"
#include "agent/profile/stack_maker.h"
#include "base/procfs.h"
#include "inspect/stacks/thread_capture.h"
#include "inspect/symbols/process_memory.h"

namespace ringside {

// Samples the threads of one program that are not running. They are read through /proc, and never
// stopped or woken.
class BlockedSampler {
 public:
  BlockedSampler(ProfileContext& context, FollowedProcess& process, const buffer::Header& header,
                 CodeHistory& code, StackMaker& stacks);

  // Each thread that is blocked now counts as blocked since the last call.
  void sample(Nanoseconds now);

 private:
  struct Stack {
    CachedId kept;
    bool is_whole = false;
  };

  struct Watched {
    explicit Watched(std::string schedule_path) : schedule_file(std::move(schedule_path)) {}

    // The thread's id in its own PID namespace.
    pid_t own_tid = 0;
    PolledFile schedule_file;
    // While this is the same, the thread has not run.
    std::string schedule;
    Stack stack;
    // For each place where the thread has slept, the last stack that was read without it waking.
    std::map<BlockedThread, Stack> known;
  };

  struct Reading {
    NativeStack native;
    std::vector<std::uint64_t> python_keys;
  };

  void find_threads();
  Reading read_stack(const BlockedThread& place, std::uint64_t pthread);
  bool take_stack(pid_t tid, Watched& watched);

  ProfileContext& context_;
  FollowedProcess& process_;
  const buffer::Header& header_;
  CodeHistory& code_;
  StackMaker& stacks_;
  std::optional<ProcessMemory> memory_;
  std::map<pid_t, Watched> threads_;
  Nanoseconds last_time_;
  int refusals_ = 0;
};

}  // namespace ringside
