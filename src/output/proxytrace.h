#pragma once

#include <ostream>

#include "model/job.h"

namespace ringside {

// What RCCL's proxy trace would dump, for each rank and communicator with proxy operations.
void write_proxytrace(const Job& job, std::ostream& out);

}  // namespace ringside
