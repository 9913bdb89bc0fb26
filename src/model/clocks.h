#pragma once

#include "model/job.h"

namespace ringside {

// Adds `shift` to every time in a process's tables.
void shift_times(ProcessLog& log, Nanoseconds shift);

// Puts all processes on the clock of the first, by the collectives that they end together.
void align_clocks(Job& job);

}  // namespace ringside
