// rocprofiler-register: where there seems to be a tool it loads the SDK, and aborts if it cannot.
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>

extern "C" int rocprofiler_register_library_api_table(const char* name, void* /*import*/,
                                                      std::uint32_t version, void** tables,
                                                      std::uint64_t count, void* /*identifier*/) {
  constexpr int kNoTools = 1;
  static void* set_table = nullptr;
  const char* library = std::getenv("ROCPROFILER_REGISTER_LIBRARY");
  const char* force = std::getenv("ROCPROFILER_REGISTER_FORCE_LOAD");
  const bool is_forced = force != nullptr
                             ? force != std::string_view("0")
                             : library != nullptr || std::getenv("ROCP_TOOL_LIBRARIES") != nullptr;
  if (set_table == nullptr &&
      (is_forced || dlsym(RTLD_DEFAULT, "rocprofiler_configure") != nullptr)) {
    set_table = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (set_table == nullptr) {
      void* sdk = dlopen(library != nullptr ? library : "librocprofiler-sdk.so", RTLD_LAZY);
      if (sdk == nullptr) std::abort();
      set_table = dlsym(sdk, "rocprofiler_set_api_table");
    }
  }
  if (set_table == nullptr) return kNoTools;
  return reinterpret_cast<int (*)(const char*, std::uint64_t, std::uint64_t, void**,
                                  std::uint64_t)>(set_table)(name, version, 0, tables, count);
}
