// How observations are worded.
#pragma once

#include <string>
#include <vector>

#include "topology/advice/observations.h"

namespace ringside::topology {

// Merges equal remarks about several devices into one, and keeps the order of first mention.
class Remarks {
 public:
  void add(const std::string& kind, const std::string& subject, const std::string& remark);
  void add_for_gpu(const std::string& kind, int rank, const std::string& remark);
  // Each reads like "GPUs 0-3: remark".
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

// Returns "on bad.xml, " if the nodes differ, so that a sentence says which one it is about.
std::string on_machine(const Cluster& cluster, const NodePlan& plan);
// "GPU 3" or "GPUs 0-3, 6"
std::string describe_gpus(std::vector<int> ranks);
// "a, b, c and 4 more"
std::string describe_names(const std::vector<std::string>& names);
// "PCIe out of mlx5_0, mlx5_1 (2 x 48 GB/s)"
std::string describe_links(const View& view, const std::vector<int>& links);

}  // namespace ringside::topology
