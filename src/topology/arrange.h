#pragma once

#include "topology/machine.h"
#include "topology/settings.h"

namespace ringside::topology {

// The machine as the library holds it once all ranks have started: ports merged, unused parts gone,
// and devices in the order that later breaks the search's ties.
Machine arrange(Machine machine, const Rules& rules, const Settings& settings);

}  // namespace ringside::topology
