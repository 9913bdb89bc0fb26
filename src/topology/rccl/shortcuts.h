// The algorithms that RCCL picks by fixed rules, before it asks its cost model.
#pragma once

#include "topology/cluster.h"
#include "topology/cost/tuning.h"

namespace ringside::topology::rccl {

// If one applies, puts it in `choice` and returns true. The time in `choice` stays as it is, since
// RCCL has no estimate for these.
bool take_shortcut(const Cluster& cluster, Collective collective, std::uint64_t bytes,
                   const DataType& type, Choice& choice);

}  // namespace ringside::topology::rccl
