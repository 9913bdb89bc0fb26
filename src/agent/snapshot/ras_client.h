#pragma once

#include "agent/snapshot/find_ranks.h"

namespace ringside {

// The status report of NCCL's RAS service, or "". It asks only at a socket that one of the ranks
// listens on, so never another job's service.
std::string ask_ras(const std::vector<FoundRank>& ranks);

}  // namespace ringside
