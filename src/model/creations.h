// A creation that does not end, or fails, has made no communicator. It is given one, with one call,
// so that its ranks wait for each other as in any collective. So is any other blocking call that
// does not end.
#pragma once

#include "model/job.h"

namespace ringside {

using Processes = std::vector<std::unique_ptr<Process>>;

void add_forming_communicators(Processes& processes);

// Gives those that have not joined their places, where it can be told who they are. It takes from
// `bystanders`, which are the processes of the same launch that have no ring.
void seat_absentees(Processes& processes, Processes bystanders);

}  // namespace ringside
