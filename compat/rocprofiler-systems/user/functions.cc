// The category "host": a region for the whole program, and one for each call of a function that was
// compiled with -finstrument-functions.
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "open_regions.h"
#include "recorder.h"
#include "ringside/ringside.h"

namespace ringside::rocprofsys {
namespace {

using Hook = void (*)(void*, void*);
using Demangler = char* (*)(const char*, char*, std::size_t*, int*);

bool records_host = false;
// Naming a function calls malloc, and a signal handler can come at any time. Either may have hooks.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_in_hook = false;

// The program's own C++ runtime does the demangling; a program without one needs none.
const char* look_up_name(const void* function) {
  Dl_info place{};
  if (dladdr(function, &place) == 0) return "[generated code]";
  if (place.dli_sname == nullptr) {
    char* name = nullptr;
    const auto offset = static_cast<const char*>(function) - static_cast<char*>(place.dli_fbase);
    return asprintf(&name, "%s+%#tx", basename(place.dli_fname), offset) > 0 ? name : "";
  }
  const auto demangle = reinterpret_cast<Demangler>(dlsym(RTLD_DEFAULT, "__cxa_demangle"));
  const bool is_mangled = demangle != nullptr && std::strncmp(place.dli_sname, "_Z", 2) == 0;
  const char* name = is_mangled ? demangle(place.dli_sname, nullptr, nullptr, nullptr) : nullptr;
  return name != nullptr ? name : strdup(place.dli_sname);
}

// Each name is looked up once, and kept for good.
const char* name_of_function(const void* function) {
  struct Known {
    const void* function;
    const char* name;
    const Known* next;
  };
  static constinit std::array<std::atomic<const Known*>, 1 << 12> buckets{};
  auto& bucket = buckets[reinterpret_cast<std::uintptr_t>(function) / 16 % buckets.size()];
  for (const Known* known = bucket; known != nullptr; known = known->next) {
    if (known->function == function) return known->name;
  }
  const int programs_errno = errno;
  auto* added = static_cast<Known*>(std::malloc(sizeof(Known)));
  if (added != nullptr) *added = {function, look_up_name(function), bucket};
  while (added != nullptr && !bucket.compare_exchange_weak(added->next, added)) {
  }
  errno = programs_errno;
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the bucket holds it.
  return added != nullptr ? added->name : "";
}

void with_regions(auto work) {
  if (!records_host || std::exchange(is_in_hook, true)) return;
  if (OpenRegions* open = OpenRegions::of_this_thread()) work(*open);
  is_in_hook = false;
}

// Another tool of the job may want the same calls. The C library's own hooks do nothing.
void pass_on(std::atomic<Hook>& next, const char* name, void* function, void* caller) {
  if (next == nullptr) next = reinterpret_cast<Hook>(dlsym(RTLD_NEXT, name));
  if (const Hook hook = next) hook(function, caller);
}

// The address of `records_host` stands for the program, which is no function.
[[gnu::constructor]] void begin_program() {
  records_host = ringside_is_recording() != 0 && has_source("host");
  with_regions(
      [](OpenRegions& open) { open.push(program_invocation_short_name, &records_host, true); });
}

// Regions that the program has left open are shown as such, and then so is this one.
[[gnu::destructor]] void end_program() {
  with_regions([](OpenRegions& open) {
    OpenRegions::Region* program = open.find_function(&records_host);
    if (program != nullptr && open.is_innermost(*program)) open.end(*program, [] {});
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" void __cyg_profile_func_enter(void* function, void* caller) {
  static constinit std::atomic<Hook> next = nullptr;
  pass_on(next, __func__, function, caller);
  with_regions(
      [&](OpenRegions& open) { open.push(name_of_function(function), function, is_traced()); });
}

extern "C" void __cyg_profile_func_exit(void* function, void* caller) {
  static constinit std::atomic<Hook> next = nullptr;
  with_regions([&](OpenRegions& open) {
    if (open.take_overflow()) return;
    if (OpenRegions::Region* region = open.find_function(function)) open.end(*region, [] {});
  });
  pass_on(next, __func__, function, caller);
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

}  // namespace ringside::rocprofsys
