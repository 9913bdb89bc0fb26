#pragma once

#include "report/text.h"

namespace ringside {

// Adds the stack of the rank's thread, and then what that waits for, to the end.
void add_stacks(const Rank& rank, EvidenceRows& rows);

}  // namespace ringside
