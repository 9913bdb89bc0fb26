#pragma once

#include "abi/event_buffer.h"
#include "agent/profile/stack_maker.h"
#include "base/memory_cache.h"
#include "inspect/symbols/process_memory.h"

namespace ringside {

using CachedMemory = MemoryCache<FetchFromProcess, 4096>;

struct PythonKeys {
  // Innermost first.
  std::vector<std::uint64_t> keys;
  // The thread was seen to change its stack during the reading.
  bool is_torn = false;
};

// Reads a thread's Python frames from outside, and tells `stacks` of the places that are new.
PythonKeys read_python_keys(CachedMemory& memory, const buffer::Header& header,
                            std::uint64_t pthread, StackMaker& stacks);

}  // namespace ringside
