// The calling thread's Python frames. They hold still while it is in a native call, with or without
// the interpreter lock.
#pragma once

#include <cstring>

#include "base/python_variables.h"
#include "probe/python/api.h"

namespace ringside::python {

struct OwnMemory {
  static bool read(std::uint64_t address, void* destination, std::size_t size) {
    std::memcpy(destination, reinterpret_cast<const void*>(address), size);
    return true;
  }
};

// Null unless the process runs a Python that is known.
inline const Layout* own_layout() {
  return Py_GetVersion != nullptr ? layout_of(Py_GetVersion()) : nullptr;
}

// 0 if the thread has none. An interpreter that is shutting down frees those of its other threads.
inline std::uint64_t own_thread_state() {
  return Py_IsInitialized() != 0 ? reinterpret_cast<std::uintptr_t>(PyGILState_GetThisThreadState())
                                 : 0;
}

// Calls `visit(reader, frame)` for the innermost few.
template <class Visit>
void for_own_frames(int most, Visit visit) {
  const Layout* layout = own_layout();
  const std::uint64_t state = layout != nullptr ? own_thread_state() : 0;
  if (state == 0) return;
  OwnMemory memory;
  Reader reader(memory, *layout);
  reader.for_innermost_frames(state, most, [&](const Frame& frame) { visit(reader, frame); });
}

}  // namespace ringside::python
