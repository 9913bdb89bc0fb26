// Tells from a stack which call a rank waits in, if any.
#pragma once

#include "import/rank_data.h"

namespace ringside::importer {

// Of one thread's Python frames, innermost first. kUnknown for a wait that has no other name.
std::optional<Function> function_in_python(std::span<const StackFrame> frames);

// Gives each rank that has stacks, and no unfinished call yet, the call that they show.
void add_calls_from_stacks(JobData& job);

}  // namespace ringside::importer
