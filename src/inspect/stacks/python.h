#pragma once

#include <map>

#include "base/python_layouts.h"
#include "inspect/stacks/stacks.h"
#include "inspect/symbols/address_space.h"

namespace ringside {

struct PythonStacks {
  // With the step.
  Stacks stacks;
  // By the address of its PyThreadState.
  std::map<std::uint64_t, pid_t> threads;
};

struct Interpreter {
  const python::Layout* layout = nullptr;
  // The addresses of its runtime, and of its loop if that has a symbol.
  std::uint64_t runtime = 0;
  std::uint64_t loop = 0;
};

// Nothing unless the process runs CPython. Throws std::runtime_error if that cannot be read.
std::optional<Interpreter> find_interpreter(pid_t pid, ModuleCache& modules);

// The pthread_t of each thread that the interpreter knows, by our id for the thread.
std::map<pid_t, std::uint64_t> find_python_threads(pid_t pid, const Interpreter& interpreter);

// Without stopping the process. Empty unless it runs CPython. Throws std::runtime_error if it does,
// and no stack can be read.
PythonStacks read_python_stacks(pid_t pid);

}  // namespace ringside
