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

// A thread has a context only where STANDIN_BUS_ID names its GPU.
int cuCtxGetDevice(int* device) {
  *device = 0;
  return std::getenv("STANDIN_BUS_ID") != nullptr ? 0 : 201;
}

int cuStreamIsCapturing(void* /*stream*/, int* status) { return *status = 0; }
int cuEventCreate(void** event, unsigned /*flags*/) {
  *event = event;
  return 0;
}
int cuEventRecord(void* /*event*/, void* /*stream*/) { return 0; }
int cuEventQuery(void* /*event*/) {
  return std::getenv("STANDIN_GPU_IS_BUSY") != nullptr ? 600 : 0;
}

int cuDeviceGetPCIBusId(char* text, int size, int device) {
  const char* named = std::getenv("STANDIN_BUS_ID");
  const char* usual = device == 0 ? "0000:3B:00.0" : "0009:C1:1F.0";
  std::snprintf(text, size, "%s", named != nullptr ? named : usual);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
