#include "probe/rocprofiler/other_profilers.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "base/environment.h"

namespace ringside::rocprofiler {
namespace {

const char* file_name_in(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

}  // namespace

const char* loaded_library(const char* prefix) {
  struct Search {
    const char* prefix;
    const char* path;
  } search{prefix, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
        Search& own = *static_cast<Search*>(data);
        if (std::string_view(file_name_in(library->dlpi_name)).starts_with(own.prefix)) {
          own.path = library->dlpi_name;
        }
        return own.path != nullptr ? 1 : 0;
      },
      &search);
  return search.path;
}

const char* variable_naming_profiler() {
  for (const char* name : {"ROCP_TOOL_LIBRARIES", "HSA_TOOLS_LIB"}) {
    if (!variable(name).empty()) return name;
  }
  return nullptr;
}

const char* dormant_profiler() {
  Dl_info tool{};
  if (void* entry = dlsym(RTLD_DEFAULT, "rocprofiler_configure");
      entry != nullptr && dladdr(entry, &tool) != 0) {
    return file_name_in(tool.dli_fname);
  }
  // PyTorch loads HIP before the library that has torch.profiler.
  for (const char* prefix :
       {"libroctracer64", "librocprofiler64", "librocprofiler-sdk.so", "libtorch"}) {
    if (const char* path = loaded_library(prefix)) return file_name_in(path);
  }
  return nullptr;
}

}  // namespace ringside::rocprofiler
