#include "probe/python/watch.h"

#include "abi/probe_settings.h"
#include "base/environment.h"
#include "probe/python/own_frames.h"

namespace ringside::python {
namespace {

// Python calls this for many things that programs do often.
int audit(const char* event, Object* arguments, void* /*argument*/) {
  if (std::strcmp(event, "import") == 0) watch_torch();
  if (std::strcmp(event, "sys.excepthook") == 0) {
    note_uncaught_exception(PyTuple_GetItem(arguments, 2));
  }
  return 0;
}

int start(void* /*argument*/) {
  watch_garbage_collection();
  watch_caught_exceptions();
  watch_torch();
  PySys_AddAuditHook(audit, nullptr);
  PyErr_Clear();
  return 0;
}

}  // namespace

void start_watching() {
  // A forked child has its parent's callbacks.
  static bool has_started = false;
  const std::string_view settings = variable(kHostProbeSettingsVariable);
  if (own_layout() == nullptr || Py_IsInitialized() == 0 ||
      (!settings.empty() &&
       !ProbeSettings::parse(settings.data()).categories.has(Category::kPython)) ||
      std::exchange(has_started, true)) {
    return;
  }
  // The main thread runs it between two instructions, as it does a signal handler.
  Py_AddPendingCall(start, nullptr);
}

}  // namespace ringside::python
