#pragma once

#include "agent/rings/ring_directory.h"
#include "agent/stalls/verdict_giver.h"
#include "launch/channel.h"
#include "launch/settings.h"
#include "launch/supervisor.h"

namespace ringside {

// The agent's process: records the descendants of its parent, the supervisor, until the last has
// ended. All signals must be blocked.
void run_agent(const RunSettings& settings, const Path& folder, RingDirectory rings,
               pid_t supervisor, Channel channel, Descriptor counter_listener,
               const VerdictGiver::Factory& make_verdict_giver);

// Forks that process, which overwrites its copy of `own_arguments`, this one's argument block.
AgentProcess start_agent(const RunSettings& settings, std::span<char> own_arguments,
                         const VerdictGiver::Factory& make_verdict_giver);

}  // namespace ringside
