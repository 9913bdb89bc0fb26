// The most that any rings could carry. Each ring passes through every GPU, and through the network
// if there is one, so all of them cross any cut between two of those: the narrowest cut bounds
// them.
#pragma once

#include <vector>

#include "topology/cluster.h"
#include "topology/search/balancer.h"

namespace ringside::topology {

struct Bound {
  double bandwidth = 0;
  std::vector<int> links;  // Of the cut. Empty for a job of one rank.
};

// Only links on paths within `reach` count, since the library uses no others.
Bound capacity_bound(const View& view, Reach reach = {PathType::kSys, PathType::kSys});

struct Bounds {
  std::vector<Bound> by_plan;
  int narrowest = 0;
  double bandwidth = 0;  // The job's, which is the narrowest plan's.
};
Bounds capacity_bounds(const Cluster& cluster);

}  // namespace ringside::topology
