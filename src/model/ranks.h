#pragma once

#include "model/job.h"

namespace ringside {

// Finds the ranks among the job's processes, numbers them, and gives each its calls and transfers.
void identify_ranks(Job& job);

}  // namespace ringside
