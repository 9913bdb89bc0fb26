#include "base/rocm.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/files.h"
#include "base/text.h"

namespace ringside {
namespace {

// Every ROCm that can be traced has it. PyTorch's wheels leave the version out of the name.
bool has_rocprofiler_register(const Path& folder) {
  return access((folder / "librocprofiler-register.so.0").c_str(), F_OK) == 0 ||
         access((folder / "librocprofiler-register.so").c_str(), F_OK) == 0;
}

std::string rocm_wheel_under(const Path& libraries) {
  for (const std::string& python : list_directory(libraries)) {
    if (!python.starts_with("python3")) continue;
    for (const char* packages : {"site-packages", "dist-packages"}) {
      // AMD's wheels have ROCm as a package of its own, and pytorch.org's within PyTorch.
      for (const char* package : {"_rocm_sdk_core", "torch"}) {
        const Path folder = libraries / python / packages / package / "lib";
        if (has_rocprofiler_register(folder)) return folder;
      }
    }
  }
  return "";
}

}  // namespace

std::string rocm_library_folder() {
  const std::string_view root = variable("ROCM_PATH");
  return std::string(root.empty() ? "/opt/rocm" : root) + "/lib";
}

std::string rocm_wheel_folder() {
  for (const Path programs : split(variable("PATH"), ':')) {
    if (!programs.is_absolute()) continue;
    std::string folder = rocm_wheel_under((programs / "../lib").lexically_normal());
    if (!folder.empty()) return folder;
  }
  return "";
}

bool job_may_use_rocm() {
  return access("/dev/kfd", F_OK) == 0 || has_rocprofiler_register(rocm_library_folder()) ||
         !rocm_wheel_folder().empty();
}

}  // namespace ringside
