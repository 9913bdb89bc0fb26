// Follows a ring that gives the slots of long closed communicators to new ones.
#pragma once

#include "abi/ring.h"
#include "storage/log.h"

namespace ringside {

// Drops the rows of each communicator whose slot now holds another. Its totals go to
// kEarlierCommunicators.
void forget_replaced_communicators(const Ring& ring, ProcessLog& process);

}  // namespace ringside
