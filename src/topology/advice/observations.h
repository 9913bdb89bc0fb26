// Why the figures are what they are, and what looks wrong.
#pragma once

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
// The plan that would be slowest in a job of its like.
int slowest_plan(const Cluster& cluster, const Bounds& bounds);

// Says a thing once for all that it is true of, in the order first said.
class Remarks {
 public:
  void add(const std::string& kind, const std::string& subject, const std::string& remark);
  void add_for_gpu(const std::string& kind, int rank, const std::string& remark);
  // As "GPUs 0-3: remark".
  std::vector<Observation> observations() const;

 private:
  struct Remark {
    std::string kind;
    std::string text;
    std::vector<int> ranks;
    std::vector<std::string> names;
  };
  Remark& find(const std::string& kind, const std::string& text);

  std::vector<Remark> remarks_;
};

// "on bad.xml, " where the nodes differ, since a sentence then has to say which it is about.
std::string on_machine(const Cluster& cluster, const NodePlan& plan);
// "GPU 3" or "GPUs 0-3, 6"
std::string describe_gpus(std::vector<int> ranks);
// "a, b, c and 4 more"
std::string describe_names(const std::vector<std::string>& names);

}  // namespace ringside::topology
