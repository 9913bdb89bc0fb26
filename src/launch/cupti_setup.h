#pragma once

#include <string>

#include "base/files.h"

namespace ringside {

inline constexpr const char* kCuptiBackEndName = "libringside-cupti.so";
inline constexpr const char* kCudaInjectionVariable = "CUDA_INJECTION64_PATH";

bool has_nvidia_driver();
// The tool that the user has told NVIDIA's driver to inject, or "". The driver takes only one.
std::string other_cuda_tool();

struct CuptiStatus {
  bool is_usable = false;
  std::string description;
};

// Asks the back end which CUPTI it finds in this process. A job may bring another copy.
CuptiStatus examine_cupti(const Path& back_end);

}  // namespace ringside
