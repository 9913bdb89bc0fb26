// PCIe links, C2C links and ports that are slower than they should be.
#pragma once

#include <optional>
#include <set>
#include <utility>

#include "topology/advice/remarks.h"

namespace ringside::topology {

// The devices whose speed a job depends on, by host and PCI card. A GPU's or NIC's own link counts,
// and so do a NIC's ports.
using Cards = std::set<std::pair<int, BusId>>;
// Those on the bound's cut, or on any ring or tree.
Cards cards_that_matter(const NodePlan& plan, const Bound& bound);

// Without `that_matter`, any flaw may.
void check_speeds(const Machine& machine, const std::optional<Cards>& that_matter,
                  Remarks& remarks);

}  // namespace ringside::topology
