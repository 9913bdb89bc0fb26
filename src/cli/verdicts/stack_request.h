#pragma once

#include <functional>

#include "agent/stalls/board.h"
#include "cli/verdicts/verdict.h"

namespace ringside {

// Asks all the job's agents for stacks, and most urgently for those that the verdict would show or
// depends on.
Request request_for_stacks(const Verdict& verdict);

// Waits until the urgent processes' agents have answered, for at most `timeout`. `answered_here`
// knows of answers that have not reached the recording.
void await_stacks(const Job& job, const Request& request, Nanoseconds timeout,
                  const std::function<bool(const Process&)>& answered_here = {});

// The ids of a few communicators that between them include all the job's ranks.
std::vector<std::uint64_t> covering_communicators(const Job& job);

}  // namespace ringside
