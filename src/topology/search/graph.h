// A graph is what a node contributes to an algorithm: per channel, an order of its GPUs and the
// ports by which data enters and leaves.
#pragma once

#include <vector>

#include "topology/vocabulary.h"

namespace ringside::topology {

// The values are those of NCCL's graph files.
enum class Pattern {
  kBalancedTree = 1,  // The first two GPUs each serve one child node.
  kSplitTree = 2,     // The second GPU serves both. Only a graph file asks for it.
  kTree = 3,          // The first GPU serves the parent and both children.
  kRing = 4,
  kNvls = 5,  // A channel is only its head: the GPU that reduces through the switch.
};

// The constraints that all channels of a graph meet. NCCL logs them with each graph, as its
// pattern, bw, type, sameChannels and crossNic.
struct Terms {
  Pattern pattern = Pattern::kRing;
  // GB/s per channel, between GPUs and between a GPU and a NIC.
  float intra_bandwidth = 0;
  float inter_bandwidth = 0;
  // The farthest paths allowed.
  PathType intra_type = PathType::kLoc;
  PathType inter_type = PathType::kPix;
  bool same_channels = true;  // All channels have the same order of GPUs.
  // With kIfFaster, rings come in pairs: the second enters where the first leaves, and the other
  // way round. Odd nodes swap each pair, so data stays on its rail.
  CrossNic cross_nic = CrossNic::kNever;
};

struct Channel {
  std::vector<int> gpus;
  int entry = -1;
  int exit = -1;
};

struct Graph {
  enum class Source {
    kSearch,
    kFallback,  // The search found nothing.
    kTable,     // The channel count and bandwidth are from RCCL's table; the orders are ours.
    kUser,
    kOptimizer,
  };

  Terms terms;
  std::vector<Channel> channels;
  Source source = Source::kSearch;
  float nic_latency = 0;
  bool reversed_on_odd_nodes = false;

  int size() const { return channels.size(); }
  float bandwidth() const { return size() * terms.intra_bandwidth; }
};

}  // namespace ringside::topology
