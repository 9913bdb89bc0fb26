// How a back end, which is its own shared object, gets a table of the host probe's functions.
#pragma once

#include <dlfcn.h>

#include <cstdlib>

#include "base/environment.h"

namespace ringside::probe {

// `symbol` names a function that returns the table. Null unless `host_probe` has it, which by
// default means that the host probe was preloaded.
template <class Table>
const Table* find_table(const char* symbol, void* host_probe = RTLD_DEFAULT) {
  const auto find = reinterpret_cast<const Table* (*)()>(dlsym(host_probe, symbol));
  // The job must not find this failure in its own dlerror.
  if (find == nullptr) dlerror();
  return find != nullptr ? find() : nullptr;
}

// The same, but it loads the host probe if `ringside run` has named one.
template <class Table>
const Table* load_table(const char* symbol) {
  // A setuid program must not load a library that its caller names.
  const char* path = secure_getenv(kHostProbeVariable);
  void* host_probe =
      path == nullptr || *path == '\0' ? nullptr : dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return host_probe != nullptr ? find_table<Table>(symbol, host_probe) : nullptr;
}

}  // namespace ringside::probe
