#pragma once

#include <sys/types.h>
#include <string>
#include <vector>

#include "base/types/stacks.h"

namespace ringside {

inline constexpr Nanoseconds kHelperTimeout = 10 * kSecond;

struct Stacks {
  std::vector<StackFrame> frames;
  // Why some are missing.
  std::string problem;
};

// Of every thread. Throws std::runtime_error if none can be read.
Stacks read_native_stacks(pid_t pid);
// Without stopping the process. Empty unless it runs CPython; throws as above if it does.
Stacks read_python_stacks(pid_t pid);

}  // namespace ringside
