#include "agent/rings/death_watch.h"

#include "abi/shared_memory.h"
#include "base/futex.h"
#include "base/procfs.h"

namespace ringside {
namespace {

// For a process without an open communicator, or a kernel without robust futexes.
constexpr Nanoseconds kFutexPollPeriod = 50 * kMillisecond;
// Otherwise the kernel wakes us, and this only makes up for a wake-up that is lost.
constexpr Nanoseconds kLifelinePollPeriod = 2 * kSecond;
// The exit status is visible only from the start of the exit until the parent collects it.
constexpr Nanoseconds kStatusPollPeriod = 2 * kMillisecond;
// After exec the lifeline is gone, but the pid lives on.
constexpr Nanoseconds kLongestExit = 10 * kSecond;
constexpr Nanoseconds kLongestBeat = kHeartbeatPeriod * 3 / 2;

// The kernel wakes us at the death, but a starved or stopped agent gets to run only later. Then the
// last heartbeat says more; it is 0 if the process had stopped beating before. A healthy one can be
// a whole period old, so only an older one shows that we are late.
DeathWatch::End time_death(Nanoseconds last_alive, Nanoseconds heartbeat) {
  const Nanoseconds now = monotonic_now();
  const Nanoseconds earliest = std::clamp(heartbeat, last_alive, now);
  if (now - earliest <= kLongestBeat) return {now};
  return {earliest, std::min(now - earliest, heartbeat != 0 ? kLongestBeat : kNever)};
}

}  // namespace

DeathWatch::DeathWatch(MappedRing ring, pid_t pid)
    : ring_(std::move(ring)),
      clock_shift_(clock_shift_to(ring_->identity)),
      thread_([this, pid](const std::stop_token& stop) { watch(stop, pid); }) {}

std::optional<DeathWatch::End> DeathWatch::end() const {
  const std::lock_guard lock(mutex_);
  return end_;
}

Nanoseconds DeathWatch::heartbeat() const {
  return shared::load(ring_->status.heartbeat) - clock_shift_;
}

void DeathWatch::look() {
  const Nanoseconds now = monotonic_now();
  const std::uint32_t value = shared::load(ring_->status.lifeline);
  if ((value & FUTEX_WAITERS) != 0 && (value & FUTEX_OWNER_DIED) == 0) note_alive(now);
}

void DeathWatch::note_alive(Nanoseconds time) {
  const std::lock_guard lock(mutex_);
  if (time > last_seen_.time) last_seen_ = {time, time - heartbeat() < kLongestBeat};
}

DeathWatch::LastSeen DeathWatch::last_seen() const {
  const std::lock_guard lock(mutex_);
  return last_seen_;
}

void DeathWatch::report(const End& end) {
  const std::lock_guard lock(mutex_);
  end_ = end;
}

void DeathWatch::watch(const std::stop_token& stop, pid_t pid) {
  const std::uint32_t& lifeline = ring_->status.lifeline;
  ProcessHandle process(pid);
  const std::stop_callback wake(stop, [&] { futex_wake_all(lifeline); });
  End end;
  for (;;) {
    const auto [last_alive, beats] = last_seen();
    const Nanoseconds now = monotonic_now();
    const std::uint32_t value = shared::load(lifeline);
    if ((value & FUTEX_OWNER_DIED) != 0) {
      if (last_alive != 0) end = time_death(last_alive, beats ? heartbeat() : 0);
      break;
    }
    const bool is_held = (value & FUTEX_WAITERS) != 0;
    const bool beats_now = now - heartbeat() < kLongestBeat;
    if (!(is_held && beats_now) &&
        (pid != 0 ? process.has_ended() : shared::load(ring_->status.exited) != 0)) {
      // It may have died since the lifeline was read.
      if ((shared::load(lifeline) & FUTEX_OWNER_DIED) != 0) continue;
      if (last_alive != 0) end = {last_alive, now - last_alive};
      break;
    }
    if (stop.stop_requested()) return;
    note_alive(now);
    futex_wait(lifeline, value, is_held ? kLifelinePollPeriod : kFutexPollPeriod);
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
