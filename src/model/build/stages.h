// The steps of build_jobs(), in their order.
#pragma once

#include <vector>

#include "model/builder.h"

namespace ringside {

using Builders = std::vector<ProcessBuilder>;

// Joins the processes' memberships into communicators, whose members have no rank yet.
std::vector<Communicator> match_communicators(const Builders& processes);

// Finds each process's correction to the clock of the first, by the collectives that they end
// together, and applies it to the members.
void align_clocks(const Builders& processes, std::vector<Communicator>& communicators);

// Makes the ranks of a job that has its communicators, without their operations.
void identify_ranks(const Builders& processes, Job& job);

// Moves the processes into the job, and their operations to its ranks, with corrected times.
void hand_over(Builders processes, Job& job);

}  // namespace ringside
