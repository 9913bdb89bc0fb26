// The plugin's side of the hooks.
#include "format/probe_settings.h"
#include "probe/api/library_tracer.h"
#include "probe/hooks/hook.h"
#include "support/environment.h"

namespace ringside::probe {
namespace {

bool is_wanted(Category category) {
  return ProbeSettings::parse(variable(kHostProbeSettingsVariable).data()).categories.has(category);
}

// Without collectives, the API would take the missing plugin's place.
bool wants_library_calls() {
  return is_wanted(Category::kApi) && is_wanted(Category::kCollectives);
}

void* find_handler(const char* name, const void* real, const void* caller) {
  if (name[0] != 'n') {
    return is_wanted(Category::kMpi) ? find_mpi_handler(name, real, caller) : nullptr;
  }
  return wants_library_calls() ? find_nccl_handler(name) : nullptr;
}

const LibraryTracer* find_tracer() {
  static constexpr LibraryTracer kTracer{enter_library, leave_library};
  return wants_library_calls() ? &kTracer : nullptr;
}

}  // namespace

extern "C" {
constinit HookHandlers ringside_internal_hook_handlers{find_handler, find_tracer};
}

}  // namespace ringside::probe
