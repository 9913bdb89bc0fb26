#pragma once

#include <map>

#include "inspect/stacks/stacks.h"

namespace ringside {

struct PythonStacks {
  // With the step.
  Stacks stacks;
  // By the address of its PyThreadState.
  std::map<std::uint64_t, pid_t> threads;
};

// Without stopping the process. Empty unless it runs CPython. Throws std::runtime_error if it does,
// and no stack can be read.
PythonStacks read_python_stacks(pid_t pid);

}  // namespace ringside
