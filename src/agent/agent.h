#pragma once

#include <span>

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
               Descriptor module_listener, const VerdictGiver::Factory& make_verdict_giver);

// Forks the agent, which renames itself by overwriting its copy of argv, `own_arguments`.
AgentProcess start_agent(const RunSettings& settings, std::span<char> own_arguments,
                         const VerdictGiver::Factory& make_verdict_giver);

}  // namespace ringside
