// A whole job: its nodes' plans, and what they agree on. Like nodes share one plan, so only the
// global rings and trees grow with the job.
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
  int first_rank;  // Of its machine. A GPU's rank counts from here.
};

// Every node runs a graph on the worst of all nodes' terms.
struct Agreed {
  Terms terms;
  int channels = 0;
  float nic_latency = 0;
  bool is_nominal = false;  // Some node found no graph, so the speed is a placeholder.

  // In all. Between nodes a tree may be slower than inside them.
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
  // For each final channel, its place in the graphs' channels listed twice: the second time, with
  // the second tree.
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
