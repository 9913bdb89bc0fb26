// What a job runs on, as its library sees it. docs/recording.md has the rules. Each rank's settings
// and their sources are in model/settings.h.
#pragma once

#include "analysis/setup/network.h"
#include "model/settings.h"
#include "topology/view.h"

namespace ringside {

// Nodes that are alike in hardware, in the GPUs and ports that the job uses, and in the settings
// that the topology model reads.
struct NodeKind {
  // Only the GPUs and ports in use, named as on the first such node. GPUs are in the ranks' order.
  topology::Machine machine;
  // The same with all active RDMA ports, if NCCL_IB_HCA leaves some out.
  std::optional<topology::Machine> unfiltered;
  topology::Variables variables;
  topology::Context context;
  Network network = Network::kUnknown;
  // The RDMA adapters cannot reach the GPUs' memory.
  bool lacks_peer_memory = false;
  // The node's ranks differ in NCCL_IB_HCA, and `machine` has the ports of them all.
  bool ranks_choose_ports = false;
  // Indexes into JobSetup::nodes().
  std::vector<int> nodes;
};

// A host, or the part of one that has its own NCCL_HOSTID.
struct JobNode {
  std::string_view host;
  // The ranks that use NCCL or RCCL.
  std::vector<RankIndex> ranks;
  // Null if no agent has recorded it.
  const Node* survey = nullptr;
  // An index into JobSetup::kinds(); or -1, and why its topology is not known.
  int kind = -1;
  std::string problem;
};

// Parses one topology for each kind of node, and runs no ring search. The job must outlive it.
class JobSetup {
 public:
  explicit JobSetup(const Job& job);

  const Job& job() const { return job_; }
  // In the order of their first ranks.
  const std::vector<JobNode>& nodes() const { return nodes_; }
  const std::vector<NodeKind>& kinds() const { return kinds_; }

  // Null for a rank that uses neither NCCL nor RCCL.
  const JobNode* node_of(RankIndex rank) const;
  // Null if it is not known.
  const topology::Machine* machine_of(const JobNode& node) const;
  // The Gpu::rank of the rank's GPU in that machine.
  int gpu_of(RankIndex rank) const { return places_[rank].gpu; }
  // Null if the rank's GPU is not known by its bus id.
  const NodeDevice* gpu_device_of(RankIndex rank) const;

 private:
  struct Place {
    int node = -1;
    int gpu = -1;
  };
  struct Recipe;

  void find_nodes();
  Recipe recipe_for(const JobNode& node);
  NodeKind make_kind(const JobNode& node, const Recipe& recipe) const;

  const Job& job_;
  std::vector<JobNode> nodes_;
  std::vector<NodeKind> kinds_;
  // By RankIndex.
  std::vector<Place> places_;
};

}  // namespace ringside
