#pragma once

#include "model/profile/replay.h"

namespace ringside {

// One function's calls on one communicator, over the whole attempt and all selected ranks.
struct FunctionTotal {
  const Communicator* communicator = nullptr;
  Function function = Function::kUnknown;
  int ranks = 0;
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  // Each call counts from when it was next in line to its end.
  Nanoseconds time = 0;
};

// The most time first.
std::vector<FunctionTotal> total_calls(const Selection& selection);

}  // namespace ringside
