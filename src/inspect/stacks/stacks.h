#pragma once

#include <sys/types.h>
#include <functional>
#include <string>
#include <vector>

#include "base/types/stacks.h"
#include "base/types/stall.h"
#include "base/types/table.h"

namespace ringside {

struct Stacks {
  std::vector<StackFrame> frames;
  // Why some are missing.
  std::string problem;
  // These are as in the recording's tables.
  Table<ThreadRecord> threads{};
  Work work = Work::kNone;
  std::string step_name{};
  std::int32_t step = 0;
};

// Of every thread, and then of the processes that those wait for. Stacks may lack the native ones
// or the Python ones, and say why. `hand_over` is given ever more complete results, so that the
// quick ones survive a crash or a timeout in the rest.
void read_stacks(pid_t pid, const std::function<void(const Stacks&)>& hand_over);

}  // namespace ringside
