#include "probe/hooks/forward.h"

#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "probe/api/handle_table.h"
#include "probe/loaded_library.h"

namespace ringside::probe {
namespace {

// By function and by the caller's page: under RTLD_LOCAL, callers may have different libraries.
HandleTable<Binding, 8192> bindings;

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
    if (const HookHandlers* plugin = handlers()) {
      binding.handler = plugin->find(name, binding.real, caller);
    }
  }
  dlerror();
  errno = saved_errno;
  return binding;
}

}  // namespace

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

Binding find_binding(const char* name, const void* caller) {
  const std::uint64_t key = hash_pair(reinterpret_cast<std::uintptr_t>(name),
                                      reinterpret_cast<std::uintptr_t>(caller) >> 12);
  if (const Binding* known = bindings.find(key)) return *known;
  const Binding binding = bind(name, caller);
  // A function that the library lacks is asked for with every call of its stand-in. Others may come
  // with a library that is loaded later.
  if (binding.real != nullptr || std::string_view(name).ends_with("_c")) bindings.put(key, binding);
  return binding;
}

int explain_missing(const char* name) {
  // ncclInvalidUsage, which is an error in MPI too.
  constexpr int kInvalidUsage = 5;
  static bool has_explained = false;
  if (shared::replace(has_explained, false, true)) {
    dprintf(
        STDERR_FILENO,
        "ringside: this program calls %s, which only our hooks define; run it with --without %s\n",
        name, name[0] == 'n' ? "api" : "mpi");
  }
  return kInvalidUsage;
}

}  // namespace ringside::probe
