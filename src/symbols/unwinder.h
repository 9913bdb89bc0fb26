#pragma once

#include <array>
#include <optional>
#include <string>

#include "support/descriptor.h"
#include "support/processor.h"
#include "symbols/address_space.h"

namespace ringside {

// A thread at one instant.
struct ThreadState {
  std::uint64_t program_counter = 0;
  // In DWARF's numbering. Of a thread that was not stopped, only the stack pointer is known.
  std::array<std::optional<std::uint64_t>, processor::kRegisterCount> registers;
  // From the stack pointer up.
  std::string stack;
};

// Another process's memory.
class ProcessMemory {
 public:
  // Throws std::system_error if we may not read it.
  explicit ProcessMemory(pid_t pid);

  // As much as is mapped.
  std::string read(std::uint64_t address, std::size_t size) const;

 private:
  Descriptor file_;
};

class Unwinder {
 public:
  // There can be only one per address space. Throws std::runtime_error.
  Unwinder(AddressSpace& space, const ProcessMemory& memory, pid_t pid);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;

  // Innermost first. Each lies inside the instruction that is running or has made a call.
  std::vector<std::uint64_t> unwind(ThreadState thread);

 private:
  friend struct UnwinderCallbacks;

  std::optional<std::uint64_t> read_word(std::uint64_t address) const;
  std::vector<std::uint64_t> walk();
  bool is_outermost(std::uint64_t address) const;
  bool could_call(std::uint64_t call_site, std::uint64_t callee);

  AddressSpace& space_;
  const ProcessMemory& memory_;
  pid_t pid_;
  ThreadState thread_;
};

}  // namespace ringside
