// Between the preloaded hooks and the plugin, which has their handlers.
#pragma once

#include <array>
#include <string_view>

#include "probe/api/tracer.h"

namespace ringside::probe {

// A handler takes this first, and then the arguments of its function.
struct Hook {
  // The definition that the hook hides.
  void* real;
  const void* return_address;
  const char* name;

  template <class... Arguments>
  int call(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(real)(arguments...);
  }
};

// ncclUniqueId, the only argument that is not one word.
struct UniqueId {
  std::array<char, 128> bytes;
};

struct HookHandlers {
  // Null if the function's calls are not to be recorded.
  void* (*find)(const char* name, const void* real, const void* caller);
  const LibraryTracer* (*tracer)();
};
inline constexpr const char* kHookHandlersSymbol = "ringside_internal_hook_handlers";

struct HandlerSearch {
  std::string_view wanted;
  void* found = nullptr;

  template <class... Arguments>
  void offer(std::string_view name, int (*handler)(const Hook&, Arguments...)) {
    if (name == wanted) found = reinterpret_cast<void*>(handler);
  }
};

// These give null for a name that they do not know.
void* find_nccl_handler(std::string_view name);
void* find_mpi_handler(std::string_view name, const void* real, const void* caller);

}  // namespace ringside::probe
