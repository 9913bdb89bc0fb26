// Better rings than the library's, within every link's capacity.
#pragma once

#include "topology/cluster.h"

namespace ringside::topology {

inline constexpr int kMostGpusToOptimize = 128;

struct Optimized {
  // The job as it would run with the graphs in a file. If ours are not clearly better, they are the
  // library's.
  Cluster cluster;
  bool is_ours = false;
  // Whether each ring leaves a node by the NIC of the same name as it enters the next by.
  bool keeps_rails = true;
};

// Throws if a node has too many GPUs, or no ring at all.
Optimized optimize(const Cluster& cluster);

}  // namespace ringside::topology
