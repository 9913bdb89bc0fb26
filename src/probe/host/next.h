#pragma once

#include <dlfcn.h>

#include "abi/shared_memory.h"

namespace ringside::host {

// The definition that ours interposes. Look it up once before a signal handler could need it.
template <auto& Function>
decltype(&Function) next(const char* name) {
  static decltype(&Function) found = nullptr;
  if (shared::load(found) == nullptr) {
    shared::store(found, reinterpret_cast<decltype(&Function)>(dlsym(RTLD_NEXT, name)));
  }
  return shared::load(found);
}

}  // namespace ringside::host
