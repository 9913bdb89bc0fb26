#pragma once

#include <dlfcn.h>

namespace ringside::probe {

inline const char* path_containing(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : nullptr;
}

// A library that is loaded already, even if with RTLD_LOCAL. Lookups also reach its dependencies.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const char* path)
      : handle_(path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {}
  LoadedLibrary(const LoadedLibrary&) = delete;
  LoadedLibrary& operator=(const LoadedLibrary&) = delete;
  ~LoadedLibrary() {
    if (handle_ != nullptr) dlclose(handle_);
    dlerror();  // Our failed lookups are not the job's errors.
  }

  // Without a handle, as for a library linked into the program, this searches the global scope.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_ != nullptr ? handle_ : RTLD_DEFAULT, name));
  }

  bool defines(const char* name) const { return find<void>(name) != nullptr; }

 private:
  void* handle_;
};

}  // namespace ringside::probe
