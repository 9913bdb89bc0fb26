#include "probe/host/flusher.h"

#include <csignal>

#include "base/futex.h"
#include "probe/host/host.h"
#include "probe/host/next.h"

namespace ringside::host {
namespace {

constexpr Nanoseconds kFlushPeriod = 100 * kMillisecond;
constexpr Nanoseconds kLongestLastFlush = 5 * kSecond;

struct Flusher {
  void (*flush)(bool is_last);
  pid_t process;
  std::uint32_t is_exiting;
  std::uint32_t has_finished;
};

// One for each vendor.
std::array<Flusher, 2> flushers;
std::uint32_t flushers_claimed = 0;

void* run_flusher(void* own) {
  Flusher& flusher = *static_cast<Flusher*>(own);
  pthread_setname_np(pthread_self(), "ringside-gpu");
  for (bool is_last = false; !is_last;) {
    futex_wait(flusher.is_exiting, 0, kFlushPeriod);
    is_last = shared::load(flusher.is_exiting) != 0;
    flusher.flush(is_last);
  }
  shared::store(flusher.has_finished, 1);
  futex_wake_all(flusher.has_finished);
  return nullptr;
}

// The exiting thread may hold a lock that a flush needs, as when a signal handler calls exit. So it
// does not flush itself, and does not wait for ever.
void finish_flushers() {
  const SyscallGuard guard;
  const Nanoseconds deadline = monotonic_now() + kLongestLastFlush;
  for (Flusher& flusher : flushers) {
    if (shared::load(flusher.process) != getpid()) continue;
    shared::store(flusher.is_exiting, 1);
    futex_wake_all(flusher.is_exiting);
    while (shared::load(flusher.has_finished) == 0 && monotonic_now() < deadline) {
      futex_wait(flusher.has_finished, 0, kFlushPeriod);
    }
  }
}

}  // namespace

void keep_flushing(void (*flush)(bool is_last)) {
  const SyscallGuard guard;
  const std::uint32_t index = shared::claim(flushers_claimed) - 1;
  if (index >= flushers.size()) return;
  Flusher& flusher = flushers[index];
  flusher.flush = flush;
  // The thread inherits the mask, so none of the job's signals is delivered to it. The C library's
  // own functions keep it out of the samples.
  const auto set_mask = next<pthread_sigmask>("pthread_sigmask");
  const auto create = next<pthread_create>("pthread_create");
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  set_mask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const int error = create(&thread, nullptr, run_flusher, &flusher);
  set_mask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) return;
  pthread_detach(thread);
  shared::store(flusher.process, getpid());
  // This handler is registered after the runtime's own, and so runs before them.
  std::atexit(finish_flushers);
}

void forget_parents_flushers() {
  flushers = {};
  flushers_claimed = 0;
}

}  // namespace ringside::host
