// ROCTx, of the legacy library and of the SDK alike: their functions have the same names. Each call
// is recorded, and passed on, so that AMD's own tools still see it.
#include <dlfcn.h>

#include "probe/host/selection.h"

namespace ringside::host {
namespace {

// RTLD_NEXT does not search the libraries of Python modules, which are loaded with RTLD_LOCAL.
void* find_in_roctx(const char* name) {
  const SyscallGuard guard;
  void* function = dlsym(RTLD_NEXT, name);
  for (const char* library : {"librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0",
                              "libroctx64.so.4", "libroctx64.so"}) {
    // The handle is kept, so that the function stays loaded.
    void* handle = function == nullptr ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (handle != nullptr) function = dlsym(handle, name);
  }
  dlerror();
  return function;
}

template <auto& Function, class... Arguments>
auto pass_on(const char* name, Arguments... arguments) {
  using Result = decltype(Function(arguments...));
  static void* real = nullptr;
  static bool searched = false;
  if (!shared::load(searched)) {
    shared::store(real, find_in_roctx(name));
    shared::store(searched, true);
  }
  const auto function = reinterpret_cast<decltype(&Function)>(shared::load(real));
  return function != nullptr ? function(arguments...) : Result();
}

// The program keeps the library's id of a range, so ours is looked up by it. One that is displaced
// is shown as never ended.
struct RangeIds {
  std::uint64_t theirs;
  std::uint64_t ours;
};
std::array<RangeIds, 16384> range_ids;

// ROCTx means the whole process by thread 0. It can name another thread too, which we cannot pause.
void pause_by_roctx(std::uint64_t thread, bool paused) {
  if (!settings().categories.has(Category::kRoctx)) return;
  if (thread == 0) pause_by_program(paused);
  if (thread == static_cast<std::uint64_t>(syscall(SYS_gettid))) set_thread_paused(paused);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

void roctxMarkA(const char* message) {
  mark(buffer::kRoctxNesting, message);
  pass_on<roctxMarkA>(__func__, message);
}

int roctxRangePushA(const char* message) {
  const int level = pass_on<roctxRangePushA>(__func__, message);
  begin_vendor_region(buffer::kRoctxNesting, message);
  return level;
}

int roctxRangePop() {
  end_selectable_region(buffer::kRoctxNesting);
  return pass_on<roctxRangePop>(__func__);
}

std::uint64_t roctxRangeStartA(const char* message) {
  const std::uint64_t theirs = pass_on<roctxRangeStartA>(__func__, message);
  const std::uint64_t ours = begin_range(buffer::kRoctxNesting, message);
  const std::uint64_t id = theirs != 0 ? theirs : ours;
  RangeIds& ids = range_ids[id % range_ids.size()];
  shared::store(ids.ours, ours);
  shared::store(ids.theirs, id);
  return id;
}

void roctxRangeStop(std::uint64_t id) {
  RangeIds& ids = range_ids[id % range_ids.size()];
  const std::uint64_t ours = shared::load(ids.ours);
  if (shared::replace(ids.theirs, id, std::uint64_t{0})) end_range(buffer::kRoctxNesting, ours);
  pass_on<roctxRangeStop>(__func__, id);
}

int roctxProfilerPause(std::uint64_t thread) {
  pause_by_roctx(thread, true);
  return pass_on<roctxProfilerPause>(__func__, thread);
}

int roctxProfilerResume(std::uint64_t thread) {
  pause_by_roctx(thread, false);
  return pass_on<roctxProfilerResume>(__func__, thread);
}

int roctxNameOsThread(const char* name) {
  name_thread(name);
  return pass_on<roctxNameOsThread>(__func__, name);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace ringside::host
