// What limits a job's bandwidth, and where the library's figures are too good.
#pragma once

#include "topology/advice/observations.h"

namespace ringside::topology {

// The limit comes first.
std::vector<Observation> explain_bandwidth(const Cluster& cluster, const Bounds& bounds);

}  // namespace ringside::topology
