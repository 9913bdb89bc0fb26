// Which ranks can be expected to do the same work in the same time.
#pragma once

#include <vector>

#include "model/job.h"

namespace ringside {

struct Role {
  // Pipeline stages differ by design, so only ranks of one stage are compared. The stage is 0
  // outside a pipeline, and unique to the rank where it cannot be told.
  int stage = 0;
  // Ranks that share a GPU take turns on it, which delays a call by up to this.
  Nanoseconds sharing_delay = 0;
  // The other ranks on the GPU wait in kernels, so a late rank also sits out their time slices
  // between its calls. A rank that is on time does so inside its calls.
  Nanoseconds slices_of_others = 0;
  // A bit for each function whose start or end is not seen, which makes the gaps look shorter.
  std::uint64_t unseen = 0;

  using Group = std::pair<int, std::uint64_t>;
  Group group() const { return {stage, unseen}; }
};

// By RankIndex.
std::vector<Role> find_roles(const Job& job);

}  // namespace ringside
