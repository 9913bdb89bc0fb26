#pragma once

#include <sys/types.h>

#include <vector>

#include "storage/log.h"

namespace ringside {

// A process of this agent that has communicated or may yet, as the stall watch needs to know it.
struct LocalProcess {
  std::uint64_t id = 0;
  // 0 if it cannot be seen from here.
  pid_t pid = 0;
  bool alive = false;
  bool stopped = false;
  // Alive, not stopped, and with a communicator open or being created.
  bool active = false;
  // On our clock.
  Nanoseconds last_movement = 0;
  Nanoseconds stacks_taken = 0;
  // As in StackSnapshot.
  Nanoseconds still_since = 0;
  bool is_in_call = false;
  // For the call that the process is clearly waiting for: how long such calls usually take, and an
  // id that its peers share. The id is 0 if there is no such call.
  Nanoseconds usual_wait = 0;
  std::uint64_t unfinished_call = 0;
  // The sending thread of a possible server: a process that is in no call, and often waits before
  // it sends or broadcasts. 0 for other processes, and once it is known to be a server.
  std::int32_t sending_thread = 0;
  // Ids, the largest communicator's first.
  std::vector<std::uint64_t> communicators;
};

// `clock_shift` is how far the process's clock is ahead of ours.
LocalProcess summarize(std::uint64_t id, const ProcessLog& process, Nanoseconds clock_shift);

}  // namespace ringside
