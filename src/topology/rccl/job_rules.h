// What RCCL decides once it knows the whole job.
#pragma once

#include "topology/cluster.h"

namespace ringside::topology::rccl {

// RCCL duplicates each ring several times, depending on the architecture and the job's size.
ChannelCounts channel_counts(const Cluster& cluster, const Settings& settings);

// The index of the tuning table that RCCL uses.
int tuning_index(const NodePlan& plan);

// The number of channels for sends and receives, which the Direct algorithm uses too.
int p2p_channels(const Cluster& cluster);

}  // namespace ringside::topology::rccl
