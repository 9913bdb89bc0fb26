// The way that data takes between two devices, before any rule about who may use it.
#pragma once

#include <vector>

#include "topology/hardware.h"
#include "topology/rules.h"

namespace ringside::topology {

struct Path {
  PathType type = PathType::kDis;
  float bandwidth = 0;
  int hops = 0;  // As the library counts them.
  std::vector<int> links;
  int relay = -1;  // With PXN, the GPU that sends on the first one's behalf.
};

// One path and then another.
Path join(const Path& first, const Path& second);

class PathFinder {
 public:
  PathFinder(const Hardware& hardware, const Rules& rules);

  Path between(int from, int to);
  // The CPU whose memory a GPU uses for staging.
  int cpu_of(int gpu);

 private:
  // The best known way from a vertex to the target.
  struct Way {
    PathType type = PathType::kDis;
    float bandwidth = 0;
    int length = 0;
    int first_link = -1;
  };

  std::vector<Way> ways_to(int target) const;
  bool may_pass(const Link& link, const Way& so_far) const;
  Way extend(const Way& so_far, const Link& link) const;
  bool is_better(const Way& way, const Way& known) const;
  bool is(int vertex, Vertex::Kind kind) const { return hardware_.vertices[vertex].kind == kind; }

  const Hardware& hardware_;
  const Rules& rules_;
  std::vector<std::vector<Way>> ways_;  // By target, filled on first use.
};

}  // namespace ringside::topology
