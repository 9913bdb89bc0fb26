#pragma once

#include "agent/snapshot/find_ranks.h"
#include "base/clock.h"

namespace ringside {

// The dump that PyTorch's Flight Recorder writes when it is asked through its pipe. "" if the rank
// has no such pipe, or has not answered by the deadline.
std::string ask_flight_recorder(const FoundRank& rank, Nanoseconds deadline);

}  // namespace ringside
