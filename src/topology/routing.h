// Applies the rules for P2P, GPUDirect RDMA and PXN to the best paths.
#pragma once

#include <memory>
#include <vector>

#include "topology/view.h"

namespace ringside::topology {

// One view per group of GPUs, by lowest rank. A machine is one group, unless the library would
// rather cross it through the NICs; it then treats each group as a node.
std::vector<View> route(const std::shared_ptr<const Hardware>& hardware,
                        const std::shared_ptr<const Context>& context);

}  // namespace ringside::topology
