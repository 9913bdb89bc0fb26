#pragma once

#include "analysis/finding.h"

namespace ringside {

// If the threads of a culprit wait for each other in a cycle, that is why it stands still.
void name_lock_cycle(const Job& job, Finding& finding);

}  // namespace ringside
