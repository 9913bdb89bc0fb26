#pragma once

#include "inspect/symbols/address_space.h"

namespace ringside {

struct ThreadState {
  std::uint64_t program_counter = 0;
  // For a thread that was not stopped, only the stack pointer is known.
  Registers registers;
};

struct NativeStack {
  // Innermost first. Each lies inside the instruction that is running or has made a call.
  std::vector<CodeAddress> frames;
  // The stack reaches the thread's first function.
  bool is_whole = false;
  // The stack ends at an unmapped address, so the address space may be out of date.
  bool left_known_code = false;
};

// `read` must cover the stack and, if the frame pointer is unknown, the code as well.
NativeStack unwind(const ThreadState& thread, AddressSpace& space, const ReadWord& read);

}  // namespace ringside
