// What the preloaded hooks share. They reach every program of the job, also those with another C
// library, as in a container. So they are linked with no version of any symbol, and do nothing
// until one is called. Only then do they load the plugin.
#pragma once

#include <cstdint>

#include "probe/hooks/hook.h"

namespace ringside::probe {

struct Binding {
  void* real = nullptr;
  void* handler = nullptr;
};

// `name` is a literal.
Binding find_binding(const char* name, const void* caller);
// Null without the plugin.
const HookHandlers* handlers();
// Returns an error for the caller.
int explain_missing(const char* name);

template <class... Arguments>
[[gnu::noinline]] int forward(const char* name, const void* caller, Arguments... arguments) {
  const Binding binding = find_binding(name, caller);
  if (binding.real == nullptr) return explain_missing(name);
  const Hook hook{binding.real, caller, name[0] == 'P' ? name + 1 : name};
  if (binding.handler == nullptr) return hook.call(arguments...);
  return reinterpret_cast<int (*)(const Hook&, Arguments...)>(binding.handler)(hook, arguments...);
}

}  // namespace ringside::probe

// Each argument is an integer or a pointer, and so takes one register or stack word whatever its
// type. That is what lets one hook serve both Open MPI and MPICH. No function has more than twelve,
// and those that the caller did not pass are never looked at.
using Word = std::uintptr_t;
#define RINGSIDE_PARAMETERS \
  Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l
#define RINGSIDE_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l
#define RINGSIDE_HOOK(name)                                                                  \
  extern "C" int name(RINGSIDE_PARAMETERS) {                                                 \
    return ringside::probe::forward(#name, __builtin_return_address(0), RINGSIDE_ARGUMENTS); \
  }
