// Preloaded, it lets a thread set the monotonic clock that it reads, so that a replayed event has
// the time of its capture however late the machine gets to it.
#include <dlfcn.h>
#include <fcntl.h>

#include <cstdint>
#include <cstring>
#include <ctime>

namespace {

constexpr std::int64_t kSecond = 1'000'000'000;
constinit thread_local std::int64_t held = 0;

}  // namespace

// 0 lets the clock run.
extern "C" void hold_clock(std::int64_t nanoseconds) { held = nanoseconds; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) {
  static const auto real =
      reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  if (clock != CLOCK_MONOTONIC || held == 0) return real(clock, time);
  *time = {held / kSecond, held % kSecond};
  return 0;
}

// The probe reads the processor's ticks instead of the clock if the kernel lists them as steady.
extern "C" int open_without_ticks(const char* path, int flags, mode_t mode) asm("open");
int open_without_ticks(const char* path, int flags, mode_t mode) {
  const bool lists_clocks = std::strstr(path, "/available_clocksource") != nullptr;
  return openat(AT_FDCWD, lists_clocks ? "/dev/null" : path, flags, mode);
}
