// Observations explain a prediction, and point out hardware that looks faulty.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/advice/bound.h"

namespace ringside::topology {

struct Observation {
  std::string kind;
  std::string summary;

  bool operator==(const Observation&) const = default;
};

// Checks the hardware alone, so it works on a partial topology file too.
std::vector<Observation> inspect(const Machine& machine);
// Checks each kind of node in a job, and says which faults limit no ring.
std::vector<Observation> inspect(const Cluster& cluster, const Bounds& bounds);
// Which kinds of host have fewer GPUs or NICs than others.
std::vector<Observation> compare_hosts(const std::vector<const Machine*>& kinds);

// Explains the library's decisions, beginning with what limits the bandwidth.
std::vector<Observation> explain(const Cluster& cluster, const Bounds& bounds);
// The plan that would be slowest in a job of only such nodes, or nothing if all are equally fast.
std::optional<int> slowest_plan(const Cluster& cluster, const Bounds& bounds);

}  // namespace ringside::topology
