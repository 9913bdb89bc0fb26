// The rings and trees through all ranks of a job, made one channel at a time.
#pragma once

#include <string>
#include <vector>

#include "topology/cluster.h"

namespace ringside::topology {

// One direction of a connection. A GPU or port is an index into its own node's view.
struct Edge {
  struct End {
    int rank;
    const View* view;
    int gpu;
    int port;
  };
  End from;
  End to;
  Transport transport;
};

// In the order that data flows, beginning at rank 0.
std::vector<Edge> ring_edges(const Cluster& cluster, int channel);
// From each rank but the root to its parent.
std::vector<Edge> tree_edges(const Cluster& cluster, int channel);

// "P2P", "SHM", or for the network "NET:0g>1g": the NICs that send and receive, with g for
// GPUDirect, and @RANK after the first if that rank sends on the GPU's behalf.
std::string describe(const Edge& edge);

}  // namespace ringside::topology
