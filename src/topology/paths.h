// The best path between two devices by the links alone. routing.h applies P2P, GPUDirect and PXN.
#pragma once

#include <vector>

#include "topology/hardware.h"
#include "topology/rules.h"

namespace ringside::topology {

struct Path {
  PathType type = PathType::kDis;
  float bandwidth = 0;
  int hops = 0;  // NCCL 2.30 counts more hops than links: see Rules::separates_rank_from_device.
  std::vector<int> links;
  int relay = -1;  // With PXN, the GPU that sends on the first one's behalf.
};

// `second` must begin where `first` ends.
Path join(const Path& first, const Path& second);

class PathFinder {
 public:
  PathFinder(const Hardware& hardware, const Rules& rules);

  Path between(int from, int to);
  // The CPU whose memory a GPU uses for staging.
  int cpu_of(int gpu);

 private:
  // A path to one target. Only its first link is kept, since the next vertex's label has the rest.
  struct Label {
    PathType type = PathType::kDis;
    float bandwidth = 0;
    int hops = 0;
    int first_link = -1;
  };

  std::vector<Label> labels_for(int target) const;

  const Hardware& hardware_;
  const Rules& rules_;
  std::vector<std::vector<Label>> labels_;  // By target, filled on first use.
};

}  // namespace ringside::topology
