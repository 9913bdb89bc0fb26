// Whether a process's stacks are those of a server without a request.
#pragma once

#include <span>

#include "storage/log.h"

namespace ringside {

// A send, or a broadcast or scatter of which the process is the root.
bool hands_out_data(const CallRecord& call, const ProcessLog& process);

// The thread that hands out data waits for requests, or for a thread that does.
bool waits_for_requests(const ProcessLog& process, std::span<const StackFrame> frames);

}  // namespace ringside
