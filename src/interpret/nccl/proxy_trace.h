#pragma once

#include <ostream>

#include "interpret/attempts.h"

namespace ringside {

// The job's proxy operations in the words of RCCL's proxy trace, which has fields that only the
// rows keep.
void write_proxy_trace(const Attempts& attempts, const Job& job, std::ostream& out);

}  // namespace ringside
