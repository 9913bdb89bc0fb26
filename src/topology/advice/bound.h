// An upper bound on the bandwidth of any set of rings. Every ring visits each GPU, and the network
// if there is one, so it crosses every cut between two of them. The minimum cut is the bound.
#pragma once

#include <vector>

#include "topology/cluster.h"
#include "topology/search/balancer.h"

namespace ringside::topology {

struct Bound {
  double bandwidth = 0;
  std::vector<int> links;  // The links of the cut. A job of one rank has none.
};

// Only links on paths within `limits` count, since the library uses no others.
Bound capacity_bound(const View& view, PathLimits limits = {PathType::kSys, PathType::kSys});

struct Bounds {
  std::vector<Bound> by_plan;
  int narrowest = 0;
  double bandwidth = 0;  // The job's, which is the narrowest plan's.
};
Bounds capacity_bounds(const Cluster& cluster);

}  // namespace ringside::topology
