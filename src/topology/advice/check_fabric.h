// NVLinks and xGMI links that are missing, slow or wrongly listed.
#pragma once

#include "topology/advice/remarks.h"

namespace ringside::topology {

void check_fabric(const Machine& machine, Remarks& remarks);

}  // namespace ringside::topology
