// Makes a hook for a C++ function of PyTorch, whose mangled name fixes its arguments. So a release
// that changes a function loses its hook, and is never called with the wrong ones.
#pragma once

#include <optional>

#include "probe/hooks/hook.h"
#include "probe/torch/exceptions.h"

namespace ringside::probe::torch {

// A handler takes the real function, and then its arguments, of which the object is the first.
template <FunctionName Name, auto Handler>
struct HookOf;

template <FunctionName Name, class Result, class... Arguments,
          Result (*Handler)(Result (*)(Arguments...), Arguments...)>
struct HookOf<Name, Handler> {
  static inline void* real = nullptr;
  static Result enter(Arguments... arguments) {
    return Handler(reinterpret_cast<Result (*)(Arguments...)>(shared::load(real)), arguments...);
  }
};

template <FunctionName Name, auto Handler>
HookEntry entry() {
  using Made = HookOf<Name, Handler>;
  return {Name.text.data(), &Made::real, reinterpret_cast<void*>(Made::enter)};
}

// The names in a table leave out one of these.
inline constexpr const char* kInC10d = "_ZN4c10d";
inline constexpr const char* kInGloo = "_ZN4c10d16ProcessGroupGloo";

void hook_stores(const Module& library);
void hook_autograd(const Module& library);

// While this is set, the thread's waits on stores, sends and receives are parts of a call that is
// recorded as a whole.
inline constinit thread_local bool is_in_recorded_call = false;

// Calls `body()`, and then `end(error)`, with nothing if it has returned.
template <class Body, class End>
void in_recorded_call(Body body, End end) {
  const auto leave = [&](std::optional<std::string_view> error) {
    is_in_recorded_call = false;
    end(error);
  };
  is_in_recorded_call = true;
  watch(body, leave);
  leave(std::nullopt);
}

}  // namespace ringside::probe::torch
