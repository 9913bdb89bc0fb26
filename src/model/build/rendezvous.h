// A creation that does not end, or that fails, has made no communicator. It is given one, a
// rendezvous, with one operation, so that its ranks wait for each other as in any collective. So is
// any other blocking call that does not end.
#pragma once

#include "model/build/stages.h"

namespace ringside {

void add_rendezvous(Builders& processes);

// Makes members of the ranks that have not joined, where it can be told who they are. It takes from
// `bystanders`, which are the processes of the same launch that have not used any library.
void add_absent_members(Builders& processes, Builders bystanders);

}  // namespace ringside
