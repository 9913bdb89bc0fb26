#pragma once

#include <dlfcn.h>

#include <string>

namespace ringside::devices {

// A library whose functions return 0 on success. It stays loaded.
class VendorLibrary {
 public:
  explicit VendorLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {}

  explicit operator bool() const { return handle_ != nullptr; }

  // False also if this version lacks the function.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    return function != nullptr && function(arguments...) == 0;
  }

 private:
  void* handle_;
};

}  // namespace ringside::devices
