// One GPU, through NCCL and CUDA's driver or through RCCL and HIP. The libraries are loaded at run
// time, and no kernel of our own is needed. Failures throw, with a message that names no path.
#pragma once

#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string>

namespace ringside::self_test {

class Gpu {
 public:
  using Handle = void*;

  explicit Gpu(const char* library) : collectives_(dlopen(library, RTLD_NOW)) {
    if (collectives_ == nullptr) {
      const std::string error = dlerror();
      throw std::runtime_error(error.substr(error.rfind('/') + 1));
    }
    // Looking through RCCL finds the copy of HIP that it uses.
    is_amd_ = dlsym(collectives_, "hipGetDevice") != nullptr;
    runtime_ = is_amd_ ? collectives_ : dlopen("libcuda.so.1", RTLD_NOW);
    if (runtime_ == nullptr) throw std::runtime_error("NVIDIA's driver cannot be loaded");
    call("cuInit", "hipInit", 0U);
  }

  bool is_amd() const { return is_amd_; }

  template <class... Arguments>
  void call(const char* cuda_name, const char* hip_name, Arguments... arguments) const {
    call_in(runtime_, is_amd_ ? hip_name : cuda_name, arguments...);
  }

  template <class... Arguments>
  void nccl(const char* name, Arguments... arguments) const {
    call_in(collectives_, name, arguments...);
  }

  // For a loop that is timed, which must not look the name up each time.
  template <class... Arguments>
  auto bind_nccl(const char* name, Arguments... arguments) const {
    return [=, function = find<Arguments...>(collectives_, name)] {
      check(name, function(arguments...));
    };
  }

  void use_device(int device) const {
    if (is_amd_) return call_in(runtime_, "hipSetDevice", device);
    Handle context = nullptr;
    call_in(runtime_, "cuDevicePrimaryCtxRetain", &context, device);
    call_in(runtime_, "cuCtxSetCurrent", context);
  }

 private:
  template <class... Arguments>
  static auto find(void* library, const char* name) -> int (*)(Arguments...) {
    void* function = dlsym(library, name);
    if (function == nullptr) throw std::runtime_error(std::string(name) + " is missing");
    return reinterpret_cast<int (*)(Arguments...)>(function);
  }

  static void check(const char* name, int result) {
    if (result != 0) throw std::runtime_error(name + (" gave " + std::to_string(result)));
  }

  template <class... Arguments>
  static void call_in(void* library, const char* name, Arguments... arguments) {
    check(name, find<Arguments...>(library, name)(arguments...));
  }

  void* collectives_;
  void* runtime_ = nullptr;
  bool is_amd_ = false;
};

}  // namespace ringside::self_test
