#include "launch/cupti_setup.h"

#include <dlfcn.h>

#include <climits>

#include "base/environment.h"

namespace ringside {

bool has_nvidia_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

std::string other_cuda_tool() {
  const Path named = variable(kCudaInjectionVariable);
  return named.filename() != kCuptiBackEndName ? named.string() : "";
}

CuptiStatus examine_cupti(const Path& back_end) {
  void* library = dlopen(back_end.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto describe = reinterpret_cast<bool (*)(char*, std::size_t)>(
      library != nullptr ? dlsym(library, "ringside_internal_describe_cupti") : nullptr);
  if (describe == nullptr) return {false, dlerror()};
  std::array<char, PATH_MAX> text{};
  const bool is_usable = describe(text.data(), text.size());
  return {is_usable, text.data()};
}

}  // namespace ringside
