// Where a rank stands, by its latest stacks.
#pragma once

#include "model/job.h"

namespace ringside {

// Innermost first.
using Stack = std::vector<const StackFrame*>;

// The thread that communicates, or else the main thread; one that runs Python if possible.
std::int32_t representative_thread(const Rank& rank);

// In Python if possible, and without the C library's start-up.
Stack stack_of(const Process& process, std::int32_t thread);
inline Stack representative_stack(const Rank& rank) {
  return stack_of(*rank.process, representative_thread(rank));
}

// The threads, of any process, that this one waits for, directly or not. Each follows its waiter.
std::vector<const ThreadRecord*> threads_awaited_by(const Process& process, std::int32_t thread);

// Threads of which each waits for a lock of the next, or joins it, and the last for the first.
// Empty if there are none.
std::vector<std::int32_t> find_lock_cycle(const Process& process);

// `pack_halo (mesh.c:90)`: the innermost native frame outside the C and C++ libraries, or else
// the tid.
std::string describe_caller(const Process& process, std::int32_t thread);

// `read_shard (data.py:70)`: the innermost frame of the user's at the end of the rank's waits, or
// "".
std::string describe_place(const Rank& rank);

// Sorts ranks by the place where they stand, the smallest group first. A rank without stacks since
// that time is a group by itself, and comes last.
std::vector<std::vector<RankIndex>> group_by_stack(const Job& job,
                                                   const std::vector<RankIndex>& ranks,
                                                   Nanoseconds since);

}  // namespace ringside
