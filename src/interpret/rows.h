// What the rows of all sources have in common, as the model's types. Times stay on the process's
// own monotonic clock.
#pragma once

#include "model/builder.h"
#include "storage/log.h"

namespace ringside {

// With its arguments and times. Its state is done or unknown.
Operation operation_of(const CallRecord& call);

// All but its operations and transfers. It takes the tables that the model shares with the log.
void describe_process(ProcessLog& log, ProcessBuilder& builder);

// Adds its calls, in the order of their rows.
void add_operations(const ProcessLog& log, ProcessBuilder& builder);

}  // namespace ringside
