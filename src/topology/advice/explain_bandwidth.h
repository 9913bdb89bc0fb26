// Explains what limits a job's bandwidth, and where the library overestimates it.
#pragma once

#include "topology/advice/observations.h"

namespace ringside::topology {

// The first observation names the limit.
std::vector<Observation> explain_bandwidth(const Cluster& cluster, const Bounds& bounds);

}  // namespace ringside::topology
