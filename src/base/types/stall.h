// How long is too long. The agent notices stalls, and the analysis judges them, by the same
// measures.
#pragma once

#include "base/clock.h"

namespace ringside {

// The shortest standstill that is a stall, and how many times the usual wait it must last.
inline constexpr Nanoseconds kShortestStall = kSecond;
inline constexpr int kUnusualFactor = 4;
// A watchdog may end the job long before --stall-after, so an unusual wait of this length gets
// stacks.
inline constexpr Nanoseconds kEarlyStacksAfter = 3 * kSecond;

// Reading a process's stacks is given up after this long.
inline constexpr Nanoseconds kLongestLook = 10 * kSecond;

// Beyond an agent's own lag, how much later than another's its data may come.
inline constexpr Nanoseconds kLongestDelay = 3 * kSecond;

// In place of a wait status.
inline constexpr std::int32_t kUnknownStatus = -1;

}  // namespace ringside
