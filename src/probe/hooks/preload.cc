// The library that `ringside run` preloads. It defines none of the job's functions: it only watches
// for a library that has hooks, and then loads the plugin to install them.
//
// It reaches every program of the job, also those with another C library, as in a container. So it
// is linked with no version of any symbol.
#include <dlfcn.h>

#include <cerrno>
#include <utility>

#include "abi/shared_memory.h"
#include "base/environment.h"
#include "probe/hooks/libraries.h"

namespace ringside::probe {
namespace {

struct Search {
  // The loader appends to its list, so the first `seen` are old unless one has been unloaded.
  std::size_t seen = 0;
  unsigned long long unloaded = 0;
  std::size_t place = 0;
  bool has_found = false;
};

int look_at(dl_phdr_info* loaded, std::size_t /*size*/, void* data) {
  auto& search = *static_cast<Search*>(data);
  if (std::exchange(search.unloaded, loaded->dlpi_subs) != loaded->dlpi_subs) search.seen = 0;
  if (++search.place <= search.seen) return 0;
  const Module module(*loaded);
  search.has_found = search.has_found || is_nccl(module) || is_mpi(module) ||
                     is_cuda_driver(module) || is_hip(module) || is_torch(module);
  return 0;
}

[[gnu::constructor]] void look_for_libraries() {
  static Search search;
  static void (*install_hooks)() = nullptr;
  // Loading the plugin leads here again. Before the C library has started there is no environment.
  static bool is_busy = false;
  const char* plugin_path = std::getenv(kPluginVariable);
  // Without an agent, only NCCL's variable names the plugin.
  if (plugin_path == nullptr) plugin_path = std::getenv(kProfilerPluginVariable);
  if (plugin_path == nullptr || !shared::replace(is_busy, false, true)) return;
  const int saved_errno = errno;
  dl_iterate_phdr(look_at, &search);
  search.seen = std::exchange(search.place, 0);
  if (std::exchange(search.has_found, false)) {
    if (void* plugin = install_hooks == nullptr ? dlopen(plugin_path, RTLD_NOW) : nullptr) {
      install_hooks = reinterpret_cast<void (*)()>(dlsym(plugin, kInstallHooksSymbol));
    }
    if (install_hooks != nullptr) install_hooks();
    dlerror();
  }
  errno = saved_errno;
  shared::store(is_busy, false);
}

}  // namespace
}  // namespace ringside::probe

// Each library's start-up code calls this name if anybody defines it, as gprof's runtime does. That
// is after the loader has bound the library, and before its constructors or any other use of it.
// Standing in front of dlopen instead would change where the job's libraries are searched.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __gmon_start__() { ringside::probe::look_for_libraries(); }
