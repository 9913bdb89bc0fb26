// What a verdict says of a rank's GPU.
#pragma once

#include "analysis/finding.h"

namespace ringside {

// Null unless the rank's pending kernel may be a cause of the finding. Kernels also queue up behind
// a call that hangs.
const PendingKernel* telling_kernel(const Finding& finding, const Rank& rank);

// `spin, launched at step (train.py:12), is running`
std::string describe_kernel(const Process& process, const PendingKernel& kernel);

}  // namespace ringside
