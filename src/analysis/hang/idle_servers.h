// Tells a server without requests from a hang. Both have a rank whose message the others wait for.
#pragma once

#include "analysis/hang/wait_graph.h"

namespace ringside {

// A root of the graph that others need only as the sender of a message or a broadcast.
struct PossibleServer {
  RankIndex rank = 0;
  // The rank and all that wait for it.
  std::vector<RankIndex> ranks;
  // Until when the server was idle, so that the standstill was no stall; 0 if it never was.
  Nanoseconds idle_until = 0;
  // No request is known to have come since.
  bool is_idle = false;
  // Empty unless it was seen to wait for requests.
  std::string note;
};

std::vector<PossibleServer> find_possible_servers(const JobState& state, const Endings& endings,
                                                  const WaitGraph& graph);

}  // namespace ringside
