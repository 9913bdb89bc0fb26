// Why data takes a slower way than it might: through host memory, or a NIC that GPUs share.
#pragma once

#include "topology/advice/remarks.h"

namespace ringside::topology {

void explain_paths(const View& view, Remarks& remarks);

}  // namespace ringside::topology
