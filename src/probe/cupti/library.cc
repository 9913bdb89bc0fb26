#include "probe/cupti/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstring>

#include "base/environment.h"

namespace ringside::cupti {
namespace {

using probe::make_path;
using probe::PathBuffer;

constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

template <class Function>
bool look_up(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(library != nullptr ? dlsym(library, name) : nullptr);
  return function != nullptr;
}

void* loaded_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD); }

// "" if no loaded library's path has this in it.
PathBuffer path_of_loaded(const char* part) {
  std::pair search(part, PathBuffer{});
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(data);
        if (std::strstr(module->dlpi_name, wanted) == nullptr) return 0;
        found = make_path("%s", module->dlpi_name);
        return 1;
      },
      &search);
  return search.second;
}

// The number after ".so.", or 0.
int major_in_name(const char* path) {
  const std::size_t at = std::string_view(path).rfind(".so.");
  return at != std::string_view::npos ? std::atoi(path + at + 4) : 0;
}

PathBuffer folder_of(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? make_path("%.*s", static_cast<int>(slash - path), path) : PathBuffer{};
}

// `folders` is a pattern under `root`.
void* open_under(const char* root, const char* folders, int major) {
  if (*root == '\0') return nullptr;
  glob_t found{};
  void* library = nullptr;
  if (glob(make_path("%s/%s/libcupti.so.%d", root, folders, major).data(), GLOB_BRACE, nullptr,
           &found) == 0) {
    library = dlopen(found.gl_pathv[0], RTLD_LAZY | RTLD_LOCAL);
  }
  globfree(&found);
  return library;
}

// Pip's packages come before the system's, since PyTorch needs the very version that it brings.
void* open_major(int major, const PathBuffer& runtime) {
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const PathBuffer beside_runtime = folder_of(runtime.data());
  const PathBuffer beside_program = folder_of(program != nullptr ? program : "");
  const char* in_toolkit = "{lib64,extras/CUPTI/lib64}";
  void* library =
      open_under(beside_program.data(), "../lib/python3*/*-packages/nvidia/*/lib", major);
  if (library == nullptr) {
    library = open_under(beside_runtime.data(),
                         "{.,../../cuda_cupti/lib,{..,../../..}/extras/CUPTI/lib64}", major);
  }
  if (library == nullptr) {
    library = dlopen(make_path("libcupti.so.%d", major).data(), RTLD_LAZY | RTLD_LOCAL);
  }
  for (const char* toolkit : {variable("CUDA_HOME").data(), "/usr/local/cuda"}) {
    if (library == nullptr) library = open_under(toolkit, in_toolkit, major);
  }
  return library;
}

void* open_likeliest() {
  const PathBuffer runtime = path_of_loaded("/libcudart.so.");
  if (const int major = major_in_name(runtime.data())) return open_major(major, runtime);
  // A driver serves the CUPTI of its own major version, and older ones.
  int version = kNewestMajor * 1000;
  int (*get_version)(int*) = nullptr;
  if (look_up(loaded_driver(), "cuDriverGetVersion", get_version)) get_version(&version);
  void* library = nullptr;
  for (int major = std::min(version / 1000, kNewestMajor);
       library == nullptr && major >= kOldestMajor; --major) {
    library = open_major(major, runtime);
  }
  return library;
}

// Before CUDA 13 the versions are serial numbers, and CUDA 11.8 and 12.1 share one.
bool is_known(std::uint32_t version, const char* path) {
  constexpr std::uint32_t kFirstSerial = 18;
  constexpr std::uint32_t kLastSerial = 99;
  return version / 10000 == kNewestMajor ||
         (version >= kFirstSerial && version <= kLastSerial && major_in_name(path) != 11);
}

bool look_up_all(void* library, Functions& own) {
  look_up(library, "cuptiActivityEnableDriverApi", own.enable_driver_call);
  look_up(library, "cuptiActivityEnableRuntimeApi", own.enable_runtime_call);
  return look_up(library, "cuptiGetResultString", own.get_result_string) &&
         look_up(library, "cuptiGetTimestamp", own.get_timestamp) &&
         look_up(library, "cuptiGetCallbackName", own.get_callback_name) &&
         look_up(library, "cuptiSubscribe", own.subscribe) &&
         look_up(library, "cuptiUnsubscribe", own.unsubscribe) &&
         look_up(library, "cuptiGetThreadIdType", own.get_thread_id_type) &&
         look_up(library, "cuptiSetThreadIdType", own.set_thread_id_type) &&
         look_up(library, "cuptiActivityRegisterCallbacks", own.register_callbacks) &&
         look_up(library, "cuptiActivityEnable", own.enable) &&
         look_up(library, "cuptiActivityDisable", own.disable) &&
         look_up(library, "cuptiActivityFlushAll", own.flush_all) &&
         look_up(library, "cuptiActivityGetNextRecord", own.get_next_record) &&
         look_up(library, "cuptiActivityGetNumDroppedRecords", own.get_dropped_records);
}

bool look_up_all(void* library, ProfilerFunctions& own) {
  return look_up(library, "cuptiProfilerInitialize", own.initialize) &&
         look_up(library, "cuptiDeviceGetChipName", own.get_chip_name) &&
         look_up(library, "cuptiProfilerGetCounterAvailability", own.get_available) &&
         look_up(library, "cuptiProfilerHostInitialize", own.create_host) &&
         look_up(library, "cuptiProfilerHostDeinitialize", own.destroy_host) &&
         look_up(library, "cuptiProfilerHostConfigAddMetrics", own.add_metrics) &&
         look_up(library, "cuptiProfilerHostGetConfigImageSize", own.get_configuration_size) &&
         look_up(library, "cuptiProfilerHostGetConfigImage", own.get_configuration) &&
         look_up(library, "cuptiProfilerHostGetNumOfPasses", own.count_passes) &&
         look_up(library, "cuptiProfilerHostEvaluateToGpuValues", own.evaluate) &&
         look_up(library, "cuptiRangeProfilerEnable", own.enable) &&
         look_up(library, "cuptiRangeProfilerDisable", own.disable) &&
         look_up(library, "cuptiRangeProfilerGetCounterDataSize", own.get_results_size) &&
         look_up(library, "cuptiRangeProfilerCounterDataImageInitialize", own.clear_results) &&
         look_up(library, "cuptiRangeProfilerSetConfig", own.configure) &&
         look_up(library, "cuptiRangeProfilerStart", own.start) &&
         look_up(library, "cuptiRangeProfilerStop", own.stop) &&
         look_up(library, "cuptiRangeProfilerDecodeData", own.decode) &&
         look_up(library, "cuptiRangeProfilerGetCounterDataInfo", own.count_ranges) &&
         look_up(library, "cuptiEnableCallback", own.enable_callback);
}

bool look_up_all(void* library, DriverFunctions& own) {
  return look_up(library, "cuCtxGetDevice", own.get_device) &&
         look_up(library, "cuStreamIsCapturing", own.is_capturing) &&
         look_up(library, "cuEventCreate", own.create_event) &&
         look_up(library, "cuEventRecord", own.record_event) &&
         look_up(library, "cuEventQuery", own.query_event);
}

}  // namespace

void* find_loaded_library() {
  const PathBuffer path = path_of_loaded("/libcupti.so");
  return path[0] != '\0' ? dlopen(path.data(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

Library load_library() {
  Library library;
  void* handle = find_loaded_library();
  if (handle == nullptr) handle = open_likeliest();
  link_map* module = nullptr;
  std::uint32_t version = 0;
  if (!look_up(handle, "cuptiGetVersion", library.functions.get_version) ||
      dlinfo(handle, RTLD_DI_LINKMAP, &module) != 0) {
    library.description =
        make_path("%s", "libcupti.so is not found; put its folder in LD_LIBRARY_PATH");
  } else if (library.functions.get_version(&version) != kSuccess ||
             !is_known(version, module->l_name) || !look_up_all(handle, library.functions)) {
    library.description = make_path("%s has version %u, and only those of CUDA %d and %d are known",
                                    module->l_name, version, kOldestMajor, kNewestMajor);
  } else {
    library.handle = handle;
    library.has_profiler =
        look_up_all(handle, library.profiler) && look_up_all(loaded_driver(), library.driver);
    library.description = make_path("%s has version %u", module->l_name, version);
  }
  return library;
}

gpu::BusId ask_bus_id(std::uint32_t device) {
  int (*get_device)(int*, int) = nullptr;
  int (*get_bus_id)(char*, int, int) = nullptr;
  void* driver = loaded_driver();
  int handle = 0;
  std::array<char, 32> text{};
  std::array<unsigned, 4> parts{};
  if (!look_up(driver, "cuDeviceGet", get_device) ||
      !look_up(driver, "cuDeviceGetPCIBusId", get_bus_id) ||
      get_device(&handle, static_cast<int>(device)) != 0 ||
      get_bus_id(text.data(), text.size() - 1, handle) != 0 ||
      std::sscanf(text.data(), "%x:%x:%x.%x", &parts[0], &parts[1], &parts[2], &parts[3]) < 3) {
    return 0;
  }
  return gpu::bus_id(parts[0], parts[1], parts[2], parts[3]);
}

}  // namespace ringside::cupti

// For `ringside doctor`. Returns whether CUPTI can be used.
extern "C" [[gnu::visibility("default")]] bool ringside_internal_describe_cupti(char* text,
                                                                                std::size_t size) {
  const ringside::cupti::Library library = ringside::cupti::load_library();
  std::snprintf(text, size, "%s", library.description.data());
  return library.handle != nullptr;
}
