// The flight recorder's rule: recent calls in full, totals for the rest.
#pragma once

#include <functional>

#include "storage/log.h"

namespace ringside {

inline constexpr std::size_t kRecentCalls = 1024;

// How many recent calls are kept. It falls in jobs of thousands of ranks, down to a sixteenth,
// which bounds what all agents write and what a verdict reads.
std::size_t window_size(const ProcessLog& process);

// When the call ended, as far as the process's own events show; 0 if they do not.
Nanoseconds end_of(const CallRecord& call);

// Whether its own events show that the call is still in the library, on the GPU or on the network.
bool is_unfinished(const CallRecord& call, const ProcessLog& process);

Nanoseconds last_movement_of(const CallRecord& call);

// Calls `visit(index, wait, end)` for each of the first `count` calls whose wait is known.
void for_each_wait(const ProcessLog& process, std::size_t count,
                   const std::function<void(std::size_t, Nanoseconds, Nanoseconds)>& visit);

// Moves calls that are neither recent nor unfinished into the totals, and into `history` if that is
// given.
void trim_window(ProcessLog& process, Table<CallRecord>* history);

Table<CallTotal> totals_until(const ProcessLog& process, Nanoseconds limit);

Nanoseconds first_unseen_before(const CallRecord& call, const ProcessLog& process);

}  // namespace ringside
