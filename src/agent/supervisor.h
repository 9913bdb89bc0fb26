#pragma once

#include <span>

#include "agent/settings.h"

namespace ringside {

// `ringside run`. The process that the user started stays small and single-threaded: it starts the
// agent and the job, passes on signals, and ends as the job did. Whatever befalls the agent or the
// recording, the job runs and its status is kept.
//
// `own_arguments` is this process's argument block, which the agent overwrites in its copy.
[[noreturn]] void supervise(const RunSettings& settings, std::span<char> own_arguments);

}  // namespace ringside
