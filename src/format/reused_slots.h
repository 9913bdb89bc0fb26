// Follows a ring that gives the slots of long closed communicators to new ones.
#pragma once

#include "format/log.h"

namespace ringside {

// Drops the rows of each communicator whose slot now holds another. Its totals go to
// Ring::kEarlierCommunicators.
void forget_replaced_communicators(const Ring& ring, ProcessLog& process);

// Whether a row of this time belongs to an earlier communicator than the one that has its index.
bool is_of_earlier_communicator(const ProcessLog& process, std::uint16_t index, Nanoseconds time);

}  // namespace ringside
