#pragma once

#include <memory>

#include "agent/stalls/verdict_giver.h"

namespace ringside {

std::unique_ptr<VerdictGiver> make_announcer(AgentServices agent);

// How long the user's --on-verdict command may run.
inline constexpr Nanoseconds kHookTimeout = 30 * kSecond;

}  // namespace ringside
