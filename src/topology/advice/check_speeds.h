// PCIe links, C2C links and ports that are slower than they should be.
#pragma once

#include <optional>
#include <set>
#include <utility>

#include "topology/advice/remarks.h"

namespace ringside::topology {

// A set of PCI cards, each as its host and its bus id without the function.
using Cards = std::set<std::pair<int, BusId>>;
// The cards whose speed can limit the job: those on the minimum cut, or on any ring or tree.
Cards limiting_cards(const NodePlan& plan, const Bound& bound);

// Without `limiting`, any slow card is taken to limit the job.
void check_speeds(const Machine& machine, const std::optional<Cards>& limiting, Remarks& remarks);

}  // namespace ringside::topology
