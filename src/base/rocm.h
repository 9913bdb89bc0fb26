// What both the agent and the probe know of AMD's ROCm. The probe uses only what is inline.
#pragma once

#include <cstdint>
#include <string>

namespace ringside {

// The machine's own ROCm. The folder is often not on the loader's path, and need not exist.
std::string rocm_library_folder();

// Of the first Python on PATH whose packages bring a ROCm, as PyTorch's do; or empty.
std::string rocm_wheel_folder();

// The driver is enough, since a job can bring its own ROCm.
bool job_may_use_rocm();

// The files' names may go on with a version.
inline constexpr const char* kRoctracerFile = "libroctracer64.so";
inline constexpr const char* kRocprofilerFile = "librocprofiler-sdk.so";
inline constexpr const char* kKnownRocprofilers = "0.6 and 1.x";

// 0.7 was never released, and changed its layouts on the way to 1.0.
constexpr bool is_known_rocprofiler(std::uint32_t major, std::uint32_t minor) {
  return major == 1 || (major == 0 && minor == 6);
}

}  // namespace ringside
