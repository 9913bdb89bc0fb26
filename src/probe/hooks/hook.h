// Makes a hook from a handler. It has the function's true signature, which it takes from the
// handler's, and so reads only the arguments that the caller has passed.
#pragma once

#include <algorithm>
#include <array>

#include "abi/shared_memory.h"
#include "probe/hooks/redirect.h"

namespace ringside::probe {

// A handler takes this first, and then the arguments of its function.
struct Hook {
  // The library's own function.
  void* real;
  const void* return_address;
  const char* name;

  template <class... Arguments>
  int call(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(real)(arguments...);
  }
};

template <std::size_t Size>
struct FunctionName {
  constexpr FunctionName(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }

  std::array<char, Size> text{};
};

// A process may have several functions of one name, and each needs an `Instance` of its own.
template <FunctionName Name, auto Handler, int Instance>
struct HookFor;

template <FunctionName Name, class... Arguments, int (*Handler)(const Hook&, Arguments...),
          int Instance>
struct HookFor<Name, Handler, Instance> {
  static inline void* real = nullptr;

  static int enter(Arguments... arguments) {
    return Handler({shared::load(real), __builtin_return_address(0), Name.text.data()},
                   arguments...);
  }
};

struct HookEntry {
  const char* name;
  void** real;
  void* hook;

  // `prefix` selects the library's name for profilers, as in PMPI_ or pnccl.
  void install(const Module& library, const char* prefix = "") const;
  bool is_defined_by(const Module& library, const char* prefix) const;
};

template <FunctionName Name, auto Handler, int Instance = 0>
HookEntry hook_entry() {
  using Made = HookFor<Name, Handler, Instance>;
  return {Name.text.data(), &Made::real, reinterpret_cast<void*>(Made::enter)};
}

}  // namespace ringside::probe
