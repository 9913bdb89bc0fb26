// What RCCL decides once it knows the whole job.
#pragma once

#include "topology/cluster.h"

namespace ringside::topology::rccl {

// RCCL runs each ring several times over, by architecture and size of job.
ChannelCounts channel_counts(const Cluster& cluster, const Settings& settings);

// Which of its sets of cost figures it uses.
int tuning_index(const NodePlan& plan);

// The channels that sends and receives use, and so its Direct algorithm.
int peer_channels(const Cluster& cluster);

}  // namespace ringside::topology::rccl
