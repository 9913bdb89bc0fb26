#pragma once

#include "abi/shared_memory.h"
#include "probe/hooks/module.h"

namespace ringside::threads {

// dlsym may allocate, and an allocator locks. Before glibc 2.36 it also finds a function's oldest
// version, and the old condition variables have another layout.
[[gnu::noinline]] inline void* find_next(const char* name) {
  void* found = nullptr;
  bool is_later = false;
  probe::Module::for_each([&](const probe::Module& module) {
    if (is_later && found == nullptr) found = module.find<void>(name);
    is_later = is_later || module.contains(reinterpret_cast<const void*>(find_next));
  });
  return found;
}

template <auto& Function>
decltype(&Function) next_definition(const char* name) {
  static void* found = nullptr;
  if (shared::load(found) == nullptr) [[unlikely]] {
    shared::store(found, find_next(name));
  }
  return reinterpret_cast<decltype(&Function)>(shared::load(found));
}

}  // namespace ringside::threads

// The definition that ours stands in front of.
#define RINGSIDE_REAL(function) ::ringside::threads::next_definition<function>(#function)
