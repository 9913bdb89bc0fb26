#include "probe/torch/exceptions.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "probe/hooks/module.h"
#include "probe/paths.h"

namespace ringside::probe::torch {
namespace {

decltype(&watch_raw) watch_in_library = nullptr;
decltype(&describe_exception) describe_in_library = nullptr;

void load_catching_library() {
  const std::string_view own = Module::containing(&watch_in_library).path();
  const PathBuffer path =
      make_path("%.*slibringside-catch.so", static_cast<int>(own.rfind('/') + 1), own.data());
  void* library = dlopen(path.data(), RTLD_NOW);
  if (library == nullptr) {
    dprintf(STDERR_FILENO, "ringside: torch.distributed is not recorded: %s\n", dlerror());
    return;
  }
  describe_in_library =
      reinterpret_cast<decltype(describe_in_library)>(dlsym(library, "ringside_internal_describe"));
  watch_in_library =
      reinterpret_cast<decltype(watch_in_library)>(dlsym(library, "ringside_internal_watch"));
}

}  // namespace

bool can_watch_exceptions() {
  // Not when the hooks are installed, since the job's C++ runtime may not have started by then.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_catching_library);
  return watch_in_library != nullptr;
}

void watch_raw(void (*body)(void*), void (*on_throw)(void*, const char*), void* state) {
  watch_in_library(body, on_throw, state);
}

const char* describe_exception(const void* error) { return describe_in_library(error); }

std::string_view summary_of(std::string_view what) {
  what = what.substr(0, what.find('\n'));
  const std::size_t end = what.find(']');
  return what.starts_with('[') && end < what.size() && what.substr(end).starts_with("] ")
             ? what.substr(end + 2)
             : what;
}

}  // namespace ringside::probe::torch
