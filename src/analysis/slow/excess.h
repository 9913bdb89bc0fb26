// Compares the gap before each stop with that between the same two calls on like ranks. A rank
// that is late because it waited for another has no excess: the delay shows where it starts.
#pragma once

#include "analysis/slow/roles.h"
#include "analysis/slow/schedule.h"

namespace ringside {

struct Excess {
  // Where calls overlap with computing, one delay is seen at each. Here it counts once.
  Nanoseconds time = 0;
  // The part of it before the host made its call, less the part after.
  Nanoseconds host_over_gpu = 0;
  Nanoseconds apparent = 0;
  bool has_like = false;
  // The GPU may have computed beside the call before.
  bool may_overlap = false;
};

// By StopIndex.
std::vector<Excess> find_excess(const Schedule& schedule, const std::vector<Role>& roles);

}  // namespace ringside
