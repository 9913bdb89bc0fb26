// Tells a server without requests from a hang. Both have a rank whose message the others wait for.
#pragma once

#include "analysis/hang/wait_graph.h"

namespace ringside {

// A root of the graph that others need only as the sender of a message or a broadcast.
struct PossibleServer {
  RankIndex rank = 0;
  // With those that wait for it.
  std::vector<RankIndex> ranks;
  // Until when their standstill was no stall; 0 if all of it was.
  Nanoseconds idle_until = 0;
  // It is not known to have had a request since.
  bool is_idle = false;
  // Empty unless it was seen to wait for requests.
  std::string note;
};

std::vector<PossibleServer> find_possible_servers(const JobState& state, const Endings& endings,
                                                  const WaitGraph& graph);

}  // namespace ringside
