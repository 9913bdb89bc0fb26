// The rings that a user lists in NCCL_RINGS: "0 1 2 3|N0 3 2 1 0 N1".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/search/graph.h"
#include "topology/view.h"

namespace ringside::topology::rccl {

struct ListedRings {
  std::vector<Channel> usable;
  std::vector<std::string> faults;  // Why each other ring is unusable. RCCL drops those silently.
};

ListedRings parse_rings(std::string_view text, const View& view);

}  // namespace ringside::topology::rccl
