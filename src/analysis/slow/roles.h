// Which ranks can be expected to do the same work in the same time.
#pragma once

#include <vector>

#include "model/job.h"

namespace ringside {

struct Role {
  // The stages of a pipeline differ by design, and only ranks of one stage are compared. It is 0
  // outside a pipeline, and unlike any other where it cannot be told.
  int stage = 0;
  // Ranks that share a GPU take turns on it, which delays a call by up to this.
  Nanoseconds turn = 0;
  // The others wait in kernels, so a late rank also sits out their turns, as it otherwise does
  // inside its calls.
  Nanoseconds turns_of_others = 0;
  // The functions whose start or end it does not see, as bits. One that sees less has less own
  // time.
  std::uint64_t unseen = 0;

  using Group = std::pair<int, std::uint64_t>;
  Group group() const { return {stage, unseen}; }
};

// By RankIndex.
std::vector<Role> find_roles(const Job& job);

}  // namespace ringside
