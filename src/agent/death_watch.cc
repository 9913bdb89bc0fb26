#include "agent/death_watch.h"

#include "format/shared_memory.h"
#include "support/futex.h"
#include "support/procfs.h"

namespace ringside {
namespace {

// For a process without an open communicator, or a kernel without robust futexes.
constexpr Nanoseconds kFutexPollPeriod = 50 * kMillisecond;
// The exit status is visible only from the start of the exit until the parent collects it.
constexpr Nanoseconds kStatusPollPeriod = 2 * kMillisecond;
// After exec the lifeline is gone, but the pid lives on.
constexpr Nanoseconds kLongestExit = 10 * kSecond;

}  // namespace

DeathWatch::DeathWatch(MappedRing ring, pid_t pid)
    : ring_(std::move(ring)),
      thread_([this, pid](const std::stop_token& stop) { watch(stop, pid); }) {}

std::optional<DeathWatch::End> DeathWatch::end() const {
  const std::lock_guard lock(mutex_);
  return end_;
}

void DeathWatch::report(const End& end) {
  const std::lock_guard lock(mutex_);
  end_ = end;
}

void DeathWatch::watch(const std::stop_token& stop, pid_t pid) {
  const std::uint32_t& lifeline = ring_->status.lifeline;
  ProcessHandle process(pid);
  End end;
  for (Nanoseconds last_alive = 0;;) {
    const Nanoseconds now = monotonic_now();
    const std::uint32_t value = shared::load(lifeline);
    const bool died = (value & FUTEX_OWNER_DIED) != 0;
    if (died || (pid != 0 ? process.has_ended() : shared::load(ring_->status.exited) != 0)) {
      if (last_alive != 0) end = died ? End{now} : End{last_alive, now - last_alive};
      break;
    }
    if (stop.stop_requested()) return;
    last_alive = now;
    futex_wait(lifeline, value, kFutexPollPeriod);
  }
  report(end);

  const Nanoseconds deadline = monotonic_now() + kLongestExit;
  while (!process.has_ended() && !stop.stop_requested() && monotonic_now() < deadline) {
    sleep_for(kStatusPollPeriod);
  }
  end.wait_status = process.wait_status();
  end.complete = true;
  report(end);
}

}  // namespace ringside
