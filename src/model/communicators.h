#pragma once

#include "model/job.h"

namespace ringside {

// Joins the processes' memberships into communicators, whose members have no rank yet.
std::vector<Communicator> match_communicators(
    const std::vector<std::unique_ptr<Process>>& processes);

}  // namespace ringside
