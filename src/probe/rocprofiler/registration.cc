// HIP, HSA and RCCL each hand their table of functions to rocprofiler-register, which passes it to
// the SDK if it knows of a tool. We interpose, and decide before one of the tables how to trace.
//
// The documented ways, ROCP_TOOL_LIBRARIES and exporting rocprofiler_configure, would decide for
// all of the job's processes beforehand, and abort those whose ROCm has no SDK.
#include <dlfcn.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "abi/shared_memory.h"
#include "base/environment.h"
#include "probe/rocprofiler/choice.h"
#include "probe/rocprofiler/tool.h"

namespace ringside::rocprofiler {
namespace {

const char* library_containing(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

// RTLD_NEXT does not search the libraries of Python modules, which are loaded with RTLD_LOCAL.
void* find_hidden_function(const char* name, const void* caller) {
  if (void* function = dlsym(RTLD_NEXT, name)) return function;
  void* library = dlopen(library_containing(caller), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* function = dlsym(library, name);
  dlclose(library);
  return function;
}

// True once. Later threads do not wait for that one, which may need the loader's lock that they
// hold.
bool is_deciding_table(std::string_view name) {
  static Runtimes registered;
  static bool has_decided = false;
  // Of two threads that register at once, at least one must see both.
  if (name == "hip") __atomic_store_n(&registered.hip, true, __ATOMIC_SEQ_CST);
  if (name == "hsa") __atomic_store_n(&registered.hsa, true, __ATOMIC_SEQ_CST);
  return !shared::load(has_decided) &&
         is_time_to_choose({__atomic_load_n(&registered.hip, __ATOMIC_SEQ_CST),
                            __atomic_load_n(&registered.hsa, __ATOMIC_SEQ_CST)}) &&
         shared::replace(has_decided, false, true);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int rocprofiler_register_library_api_table(
    const char* name, void* import_function, std::uint32_t version, void** tables,
    std::uint64_t table_count, void* identifier) {
  constexpr int kNoTools = 1;
  using Register = decltype(&rocprofiler_register_library_api_table);
  const int jobs_error = errno;
  void* real = find_hidden_function(__func__, __builtin_return_address(0));
  const char* real_library = library_containing(real);
  const bool is_there =
      real != nullptr &&
      real_library != library_containing(reinterpret_cast<void*>(is_deciding_table));
  const bool decides = is_there && is_deciding_table(name);
  // The SDK overwrites this variable, even where the user has turned it off.
  std::array<char, 16> force_load{};
  variable(kForceLoadVariable).copy(force_load.data(), force_load.size() - 1);
  const bool had_sdk_path = std::getenv(kSdkPathVariable) != nullptr;
  if (decides) choose_tracer(real_library);
  dlerror();
  errno = jobs_error;
  if (!is_there) return kNoTools;
  const int status = reinterpret_cast<Register>(real)(name, import_function, version, tables,
                                                      table_count, identifier);
  // rocprofiler-register remembers the SDK now. A child with another ROCm must not inherit them.
  if (decides && force_load[0] == '\0') unsetenv(kForceLoadVariable);
  if (decides && force_load[0] != '\0') setenv(kForceLoadVariable, force_load.data(), 1);
  if (decides && !had_sdk_path) unsetenv(kSdkPathVariable);
  return status;
}

}  // namespace ringside::rocprofiler
