// A whole job: its nodes' plans, and what they agree on. Identical nodes share one plan, so only
// the global rings and trees grow with the job.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "topology/node_plan.h"

namespace ringside::topology {

inline constexpr int kMostHosts = 1 << 17;

struct Request {
  std::vector<Machine> machines;
  std::vector<int> machine_of_host;
  int hosts_per_domain = 1;  // Over 1 with multi-node NVLink.
  Context context;
};

// A node is what the library takes for one: a host, part of one, or an NVLink domain.
struct Node {
  int plan;
  int first_rank;  // The first rank of its machine, from which Gpu::rank counts.
};

// All nodes use the fewest channels, lowest bandwidths and farthest path types that any node has.
struct Agreed {
  Terms terms;
  int channels = 0;
  float nic_latency = 0;
  bool is_nominal = false;  // Some node found no graph, so the speed is a placeholder.

  // The total over all channels. A tree may be slower between nodes than inside them.
  float bandwidth() const {
    return channels * std::min(terms.intra_bandwidth, terms.inter_bandwidth);
  }
};

// The final channels are the first `kept`, and then copies of them until there are `wanted`.
struct ChannelCounts {
  int kept;
  int wanted;
};

struct Cluster {
  std::shared_ptr<const Context> context;
  std::vector<NodePlan> plans;
  std::vector<Node> nodes;
  int hosts = 0;
  Agreed ring;
  Agreed tree;
  Agreed nvls;
  // For each final channel, its index among the graph's channels and their duplicates. The
  // duplicates follow the originals, and use the second of the two trees.
  std::vector<int> channels;

  const Rules& rules() const { return context->rules; }
  int ranks() const { return context->ranks; }
  int node_count() const { return nodes.size(); }
  const NodePlan& first() const { return plans[nodes.front().plan]; }
};

// Throws if the library could not run such a job.
Cluster predict(Request request);

// Fills in what the nodes agree on. Call it again after changing a plan's graphs.
void agree(Cluster& cluster);

// How many final channels the same graphs would give if no setting limited them.
int channels_without_settings(const Cluster& cluster);

}  // namespace ringside::topology
