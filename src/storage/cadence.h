// How often an agent uses the shared file system. The more agents a job has, the less often, so
// that together they cause no more load than 2,048 agents do.
#pragma once

#include <bit>

#include "storage/log.h"

namespace ringside {

inline constexpr Nanoseconds kUsualSavePeriod = 500 * kMillisecond;

struct Cadence {
  // The usual period times a power of two, so that all agents' writes coincide.
  Nanoseconds save_period = kUsualSavePeriod;
  Nanoseconds shortest_look_at_board = 0;
};

// On an object store each write is a file that is paid for, and may never be removed.
inline Cadence cadence_of(const AgentLog& log, bool on_object_store = false) {
  constexpr Nanoseconds kWritesInAStall = 8;
  constexpr Nanoseconds kMostPeriodsOnObjectStore = 8;
  constexpr std::uint32_t kAgentsAtUsualPeriod = 2048;
  constexpr std::uint32_t kMostAgents = 16 * kAgentsAtUsualPeriod;
  std::uint32_t own_ranks = 0;
  for (const auto& [id, process] : log.processes) {
    own_ranks += process.communicators.empty() ? 0 : 1;
  }
  const std::uint32_t agents =
      std::clamp(log.largest_communicator() / std::max(own_ranks, 1U), 1U, kMostAgents);
  const auto for_store = static_cast<std::uint32_t>(std::clamp<Nanoseconds>(
      log.agent.stall_after / kWritesInAStall / kUsualSavePeriod, 1, kMostPeriodsOnObjectStore));
  return {kUsualSavePeriod * std::max(std::bit_ceil((agents - 1) / kAgentsAtUsualPeriod + 1),
                                      on_object_store ? std::bit_floor(for_store) : 1),
          kUsualSavePeriod * agents / kAgentsAtUsualPeriod};
}

// How much longer a reader must wait for this agent's data than at the usual save period.
inline Nanoseconds extra_lag_of(const AgentRecord& agent) {
  return 2 * (std::clamp(agent.save_period, kUsualSavePeriod, 60 * kSecond) - kUsualSavePeriod);
}

}  // namespace ringside
