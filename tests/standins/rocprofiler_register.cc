// rocprofiler-register: where there seems to be a tool it loads the SDK, and aborts if it cannot.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>

extern "C" int rocprofiler_register_library_api_table(const char* name, void* /*import*/,
                                                      std::uint32_t version, void** tables,
                                                      std::uint64_t count, void* /*identifier*/) {
  constexpr int kNoTools = 1;
  static void* set_table = nullptr;
  const char* library = std::getenv("ROCPROFILER_REGISTER_LIBRARY");
  if (set_table == nullptr &&
      (library != nullptr || std::getenv("ROCPROFILER_REGISTER_FORCE_LOAD") != nullptr ||
       std::getenv("ROCP_TOOL_LIBRARIES") != nullptr ||
       dlsym(RTLD_DEFAULT, "rocprofiler_configure") != nullptr)) {
    void* sdk = dlopen(library != nullptr ? library : "librocprofiler-sdk.so", RTLD_LAZY);
    if (sdk == nullptr) std::abort();
    set_table = dlsym(sdk, "rocprofiler_set_api_table");
  }
  if (set_table == nullptr) return kNoTools;
  return reinterpret_cast<int (*)(const char*, std::uint64_t, std::uint64_t, void**,
                                  std::uint64_t)>(set_table)(name, version, 0, tables, count);
}
