// The graphs that the library computes for one node, before the ranks exchange their results.
#pragma once

#include <optional>

#include "topology/rccl/recognise.h"
#include "topology/search/graph.h"
#include "topology/view.h"

namespace ringside::topology {

struct NodePlan {
  // The host or NVLink domain, before the library merges and drops any of its parts.
  std::shared_ptr<const Machine> machine;
  View view;
  Graph ring;
  Graph tree;
  Graph nvls;  // Empty without an NVSwitch that can reduce.
  std::optional<rccl::Recognition> known;
  std::vector<std::string> dropped_rings;  // Why each unusable ring of NCCL_RINGS is dropped.
};

NodePlan plan_node(View view);

}  // namespace ringside::topology
