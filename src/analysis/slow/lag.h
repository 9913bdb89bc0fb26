// Compares the gap before each task with the same gap on peer ranks, which have the same role. A
// rank that is late only because it waited for another has no lag: a delay shows where it starts.
#pragma once

#include "analysis/slow/roles.h"
#include "analysis/slow/schedule.h"

namespace ringside {

struct Lag {
  // Where calls overlap with computing, one delay appears before each of them. Here it counts once.
  Nanoseconds time = 0;
  // The lag before the host made its call, minus the lag from then until the kernel began.
  Nanoseconds host_over_gpu = 0;
  Nanoseconds apparent = 0;
  bool has_peers = false;
  // The GPU may have computed during the previous call.
  bool may_overlap = false;
};

// By TaskIndex.
std::vector<Lag> find_lags(const Schedule& schedule, const std::vector<Role>& roles);

}  // namespace ringside
