// Sees the C++ exceptions that leave PyTorch's functions, through torch/catch.cc.
#pragma once

#include <string_view>

namespace ringside::probe::torch {

// Loads what the other two need. It says so on standard error if it cannot.
bool can_watch_exceptions();

void watch_raw(void (*body)(void*), void (*on_throw)(void*, const char*), void* state);

// `error` points to a std::exception_ptr.
const char* describe_exception(const void* error);

// The first line, without the place in PyTorch's source.
std::string_view summary_of(std::string_view what);

// Calls `body()`, and `on_throw(text)` if that throws. The exception goes on to the job, and no
// destructor of ours runs on its way.
template <class Body, class OnThrow>
void watch(Body body, OnThrow on_throw) {
  struct State {
    Body& body;
    OnThrow& on_throw;
  } state{body, on_throw};
  watch_raw(
      [](void* own) { static_cast<State*>(own)->body(); },
      [](void* own, const char* what) { static_cast<State*>(own)->on_throw(summary_of(what)); },
      &state);
}

}  // namespace ringside::probe::torch
