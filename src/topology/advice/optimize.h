// Better rings than the library's, within every link's capacity.
#pragma once

#include "topology/cluster.h"

namespace ringside::topology {

inline constexpr int kMaxGpusToOptimize = 128;

struct Optimized {
  // The job as it would run with the graph file. It keeps the library's graphs unless ours are
  // clearly better.
  Cluster cluster;
  bool is_ours = false;
  // Whether each ring uses NICs of the same name on both sides of a hop between nodes.
  bool keeps_rails = true;
};

// Throws if a node has too many GPUs, or no ring at all.
Optimized optimize(const Cluster& cluster);

}  // namespace ringside::topology
