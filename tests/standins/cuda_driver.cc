// NVIDIA's driver, as far as a tool sees it.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* tool = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  if (tool != nullptr) reinterpret_cast<int (*)()>(dlsym(tool, "InitializeInjection"))();
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < 2 ? 0 : 101;
}

int cuDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "%s", device == 0 ? "0000:3B:00.0" : "0009:C1:1F.0");
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
