// libringside: what programs link with. Under `ringside run` it hands each call to the host probe.
// Where that is preloaded, the program's calls are bound straight to it.
#include <dlfcn.h>

#include <cstdlib>

#include "base/environment.h"
#include "ringside/ringside.h"

namespace {

template <auto& Function>
decltype(&Function) recorder = nullptr;

template <auto& Function>
void bind(void* probe, const char* name) {
  recorder<Function> = reinterpret_cast<decltype(&Function)>(dlsym(probe, name));
}

template <auto& Function, class... Arguments>
void forward(Arguments... arguments) {
  if (recorder<Function> != nullptr) recorder<Function>(arguments...);
}

[[gnu::constructor]] void load_probe() {
  const char* path = secure_getenv(ringside::kHostProbeVariable);
  void* probe = path != nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (probe == nullptr) return;
  bind<ringside_region_begin>(probe, "ringside_region_begin");
  bind<ringside_region_end>(probe, "ringside_region_end");
  bind<ringside_annotate_text>(probe, "ringside_annotate_text");
  bind<ringside_annotate_int>(probe, "ringside_annotate_int");
  bind<ringside_annotate_double>(probe, "ringside_annotate_double");
  bind<ringside_mark>(probe, "ringside_mark");
  bind<ringside_counter>(probe, "ringside_counter");
  bind<ringside_pause>(probe, "ringside_pause");
  bind<ringside_resume>(probe, "ringside_resume");
  bind<ringside_pause_thread>(probe, "ringside_pause_thread");
  bind<ringside_resume_thread>(probe, "ringside_resume_thread");
}

}  // namespace

int ringside_is_recording() { return recorder<ringside_region_begin> != nullptr ? 1 : 0; }

void ringside_region_begin(const char* name) { forward<ringside_region_begin>(name); }
void ringside_region_end() { forward<ringside_region_end>(); }
void ringside_annotate_text(const char* key, const char* value) {
  forward<ringside_annotate_text>(key, value);
}
void ringside_annotate_int(const char* key, int64_t value) {
  forward<ringside_annotate_int>(key, value);
}
void ringside_annotate_double(const char* key, double value) {
  forward<ringside_annotate_double>(key, value);
}
void ringside_mark(const char* name) { forward<ringside_mark>(name); }
void ringside_counter(const char* name, double value) { forward<ringside_counter>(name, value); }
void ringside_pause() { forward<ringside_pause>(); }
void ringside_resume() { forward<ringside_resume>(); }
void ringside_pause_thread() { forward<ringside_pause_thread>(); }
void ringside_resume_thread() { forward<ringside_resume_thread>(); }
