#pragma once

#include <map>

#include "inspect/stacks/stacks.h"
#include "inspect/stacks/thread_capture.h"
#include "inspect/symbols/address_space.h"

namespace ringside {

class NativeStacks {
 public:
  // Throws std::runtime_error if the process cannot be read.
  explicit NativeStacks(pid_t pid);

  // Of every thread. Throws as above if there are none.
  std::vector<StackFrame> read_all();
  // Empty if the thread has ended.
  std::vector<StackFrame> read(pid_t thread) { return read(thread, nullptr); }

 private:
  std::vector<StackFrame> read(pid_t thread, bool* is_whole);

  pid_t pid_;
  ProcessMemory memory_;
  ModuleCache modules_;
  AddressSpace space_;
  // Most threads of a process wait in the same few places.
  std::map<std::pair<Module*, std::uint64_t>, std::vector<SourceLocation>> described_;
};

}  // namespace ringside
