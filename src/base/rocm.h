// What both the agent and the probe know of AMD's ROCm.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>

#include "base/environment.h"

namespace ringside {

// The folder is often not on the loader's path, and need not exist.
inline std::string rocm_library_folder() {
  const std::string_view root = variable("ROCM_PATH");
  return std::string(root.empty() ? "/opt/rocm" : root) + "/lib";
}

// The driver is enough, since a job can bring its own ROCm.
inline bool job_may_use_rocm() {
  return access("/dev/kfd", F_OK) == 0 ||
         access((rocm_library_folder() + "/librocprofiler-register.so.0").c_str(), F_OK) == 0;
}

// The file's name may go on with a version.
inline constexpr const char* kRocprofilerFile = "librocprofiler-sdk.so";
inline constexpr const char* kKnownRocprofilers = "0.6 and 1.x";

// 0.7 was never released, and changed its layouts on the way to 1.0.
constexpr bool is_known_rocprofiler(std::uint32_t major, std::uint32_t minor) {
  return major == 1 || (major == 0 && minor == 6);
}

}  // namespace ringside
