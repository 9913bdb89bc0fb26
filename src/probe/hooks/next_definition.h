// For a preloaded library that stands in front of functions of the C library.
#pragma once

#include <array>

#include "abi/shared_memory.h"
#include "probe/hooks/module.h"

namespace ringside::probe {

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

template <std::size_t kSize>
struct SymbolName {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays)
  constexpr SymbolName(const char (&literal)[kSize]) : text(std::to_array(literal)) {}
  std::array<char, kSize> text;
};

// It is found as this library starts, because the search takes a lock: a forked child may have
// inherited that as held, and a signal handler must not take it.
template <SymbolName kName>
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers, misc-use-anonymous-namespace)
static void* found_next = find_next(kName.text.data());

// Libraries that start earlier may call before that.
template <SymbolName kName>
static void* next_definition() {
  if (shared::load(found_next<kName>) == nullptr) [[unlikely]] {
    shared::store(found_next<kName>, find_next(kName.text.data()));
  }
  return shared::load(found_next<kName>);
}

}  // namespace ringside::probe

// The definition that ours stands in front of.
#define RINGSIDE_REAL(function) \
  reinterpret_cast<decltype(&(function))>(::ringside::probe::next_definition<#function>())
