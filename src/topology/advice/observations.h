// Why the figures are what they are, and what looks wrong.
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

// What can be said of the hardware alone, even from a hint file.
std::vector<Observation> inspect(const Machine& machine);
// The same for each kind of node in a job, and with a word on the flaws that limit no ring.
std::vector<Observation> inspect(const Cluster& cluster, const Bounds& bounds);
// Which kinds of host have fewer GPUs or NICs than others.
std::vector<Observation> compare_hosts(const std::vector<const Machine*>& kinds);

// What follows from the library's decisions. The limit on bandwidth comes first.
std::vector<Observation> explain(const Cluster& cluster, const Bounds& bounds);
// The plan that would be slowest in a job of its like, unless all are as fast.
std::optional<int> slowest_plan(const Cluster& cluster, const Bounds& bounds);

}  // namespace ringside::topology
