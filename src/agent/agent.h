#pragma once

#include "agent/channel.h"
#include "agent/settings.h"
#include "format/ring_directory.h"

namespace ringside {

// The agent's process: records the descendants of its parent, the supervisor, until the last has
// ended. All signals must be blocked.
void run_agent(const RunSettings& settings, const Path& folder, RingDirectory rings,
               pid_t supervisor, Channel channel, Descriptor counter_listener);

}  // namespace ringside
