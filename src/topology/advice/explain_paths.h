// Explains why data takes a slow path: through host memory, or through a NIC that GPUs share.
#pragma once

#include "topology/advice/remarks.h"

namespace ringside::topology {

void explain_paths(const View& view, Remarks& remarks);

}  // namespace ringside::topology
