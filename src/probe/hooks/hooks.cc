// The library that is preloaded into every program of the job, to stand in front of NCCL, RCCL and
// MPI. It also reaches programs with another C library, as in a container, so it is linked with no
// version of any symbol, and does nothing until a hook is called. Only then does it load the
// plugin.
#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <climits>

#include "probe/api/handle_table.h"
#include "probe/hooks/hook.h"
#include "probe/loaded_library.h"

namespace ringside::probe {
namespace {

// Stands for ncclInvalidUsage, and is an error in MPI too.
constexpr int kNoSuchFunction = 5;

struct Binding {
  void* real = nullptr;
  void* handler = nullptr;
};
// By function and by the caller's page: under RTLD_LOCAL, callers may have different libraries.
HandleTable<Binding, 8192> bindings;

const HookHandlers* handlers() {
  static const HookHandlers* found = nullptr;
  if (shared::load(found) == nullptr) {
    const char* path = std::getenv(kPluginVariable);
    void* plugin = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    if (plugin != nullptr) {
      shared::store(found, static_cast<const HookHandlers*>(dlsym(plugin, kHookHandlersSymbol)));
    }
    dlerror();
  }
  return shared::load(found);
}

void* find_through(const char* path, const char* name) {
  const LoadedLibrary library(path);
  return library.defines(name) ? library.find<void>(name) : nullptr;
}

// A library cannot be opened while the loader lists them, so their names are fetched one by one.
void* find_in_any_library(const char* name) {
  struct Search {
    int skipped;
    std::array<char, PATH_MAX> path;
  } search{};
  const auto copy_name = [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
    auto& found = *static_cast<Search*>(data);
    if (found.skipped-- > 0) return 0;
    std::strncpy(found.path.data(), library->dlpi_name, found.path.size() - 1);
    return 1;
  };
  for (int index = 0; search.skipped = index, dl_iterate_phdr(copy_name, &search) != 0; ++index) {
    if (void* real = find_through(search.path.data(), name)) return real;
  }
  return nullptr;
}

// As the loader would have without us: the global scope, then the caller's own dependencies. After
// a tail call the caller is not known.
[[gnu::noinline]] Binding bind(const char* name, const void* caller) {
  const int saved_errno = errno;
  Binding binding{.real = dlsym(RTLD_NEXT, name)};
  if (binding.real == nullptr) binding.real = find_through(path_containing(caller), name);
  if (binding.real == nullptr) binding.real = find_in_any_library(name);
  if (binding.real != nullptr) {
    // Never closed, so that the address stays valid.
    dlopen(path_containing(binding.real), RTLD_LAZY | RTLD_NOLOAD);
    if (const HookHandlers* plugin = handlers()) binding.handler = plugin->find(name, binding.real);
  }
  dlerror();
  errno = saved_errno;
  return binding;
}

template <class... Arguments>
[[gnu::noinline]] int forward(const char* name, const void* caller, Arguments... arguments) {
  const std::uint64_t key = hash_pair(reinterpret_cast<std::uintptr_t>(name),
                                      reinterpret_cast<std::uintptr_t>(caller) >> 12);
  const Binding* known = bindings.find(key);
  const Binding binding = known != nullptr ? *known : bind(name, caller);
  if (binding.real == nullptr) return kNoSuchFunction;
  if (known == nullptr) bindings.put(key, binding);
  const Hook hook{binding.real, caller, name};
  if (binding.handler == nullptr) return hook.call(arguments...);
  return reinterpret_cast<int (*)(const Hook&, Arguments...)>(binding.handler)(hook, arguments...);
}

}  // namespace
}  // namespace ringside::probe

using ringside::probe::forward;
using ringside::probe::UniqueId;
using Word = std::uintptr_t;

// Each argument is an integer or a pointer, and so takes one register or stack word whatever its
// type. That is what lets one hook serve both Open MPI and MPICH. No function has more than twelve,
// and those that the caller did not pass are never looked at.
#define RINGSIDE_HOOK(name)                                                                   \
  extern "C" int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, \
                      Word j, Word k, Word l) {                                               \
    return forward(#name, __builtin_return_address(0), a, b, c, d, e, f, g, h, i, j, k, l);   \
  }
// With MPI 4's form for large counts.
#define RINGSIDE_HOOK_BOTH(name) RINGSIDE_HOOK(name) RINGSIDE_HOOK(name##_c)

// NOLINTBEGIN(readability-identifier-naming): the libraries' names.
#include "probe/hooks/functions.inc"

extern "C" int ncclCommInitRank(void** created, int size, UniqueId id, int rank) {
  return forward("ncclCommInitRank", __builtin_return_address(0), created, size, id, rank,
                 static_cast<void*>(nullptr));
}

extern "C" int ncclCommInitRankConfig(void** created, int size, UniqueId id, int rank,
                                      void* config) {
  return forward("ncclCommInitRankConfig", __builtin_return_address(0), created, size, id, rank,
                 config);
}
// NOLINTEND(readability-identifier-naming)

const ringside::probe::LibraryTracer* ringside_internal_library_tracer() {
  const ringside::probe::HookHandlers* plugin = ringside::probe::handlers();
  return plugin != nullptr ? plugin->tracer() : nullptr;
}
