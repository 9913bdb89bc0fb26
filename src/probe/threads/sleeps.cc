// What only --causal needs. A sleep lasts as long however fast the other threads are, so unlike a
// wait for one of them it does not count as a pause.
#include <unistd.h>

#include "probe/hooks/next_definition.h"
#include "probe/threads/wait.h"

namespace ringside::threads {
namespace {

auto sleep_by(auto real, auto... arguments) {
  const Nanoseconds began = experiments != nullptr ? experiments->begin_wait() : 0;
  const auto result = real(arguments...);
  if (began != 0) experiments->end_wait(began, false);
  return result;
}

}  // namespace
}  // namespace ringside::threads

#pragma GCC visibility push(default)
extern "C" {

int nanosleep(const timespec* duration, timespec* left) {
  return ringside::threads::sleep_by(RINGSIDE_REAL(nanosleep), duration, left);
}
int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* left) {
  return ringside::threads::sleep_by(RINGSIDE_REAL(clock_nanosleep), clock, flags, time, left);
}
int usleep(useconds_t microseconds) {
  return ringside::threads::sleep_by(RINGSIDE_REAL(usleep), microseconds);
}
unsigned sleep(unsigned seconds) {
  return ringside::threads::sleep_by(RINGSIDE_REAL(sleep), seconds);
}

// The macros of coz.h look this up. The end of a latency point counts as progress.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
void* _coz_get_counter(int type, const char* name) {
  constexpr int kBeginOfLatencyPoint = 2;
  const auto* hooks = ringside::threads::experiments;
  return hooks != nullptr && type != kBeginOfLatencyPoint ? hooks->find_point(name) : nullptr;
}
}
#pragma GCC visibility pop
