#include "probe/lifeline.h"

#include "abi/shared_memory.h"
#include "base/futex.h"
#include "probe/mpi/polling.h"
#include "probe/quiet_thread.h"

namespace ringside::probe {

void Lifeline::hold(RingStatus& status, QuickClock& clock) {
  if (status_ != nullptr) return;
  status_ = &status;
  clock_ = QuickClock::is_possible() ? &clock : nullptr;
  started_ = 0;
  released_ = 0;
  if (!start_quiet_thread(thread_, run, this)) {
    status_ = nullptr;
    return;
  }
  while (shared::load(started_) == 0) futex_wait(started_, 0, kHeartbeatPeriod);
}

void Lifeline::release() {
  if (status_ == nullptr) return;
  shared::store(released_, 1);
  futex_wake_all(released_);
  pthread_join(thread_, nullptr);
  status_ = nullptr;
}

void* Lifeline::run(void* lifeline) {
  auto& self = *static_cast<Lifeline*>(lifeline);
  RingStatus& status = *self.status_;
  pthread_setname_np(pthread_self(), "ringside");

  // This thread locks no mutex, so it can replace the C library's list with one of its own. That
  // keeps the word's meaning the kernel's, whichever C library the reader has.
  static robust_list_head head;
  static robust_list entry;
  head.list.next = &entry;
  entry.next = &head.list;
  head.futex_offset = reinterpret_cast<char*>(&status.lifeline) - reinterpret_cast<char*>(&entry);
  const bool is_robust = syscall(SYS_set_robust_list, &head, sizeof head) == 0;

  shared::store(status.heartbeat, monotonic_now());
  // The reader's mapping is read-only, so it cannot set FUTEX_WAITERS itself. It relies on being
  // woken only if that is set.
  shared::store(status.lifeline,
                static_cast<std::uint32_t>(syscall(SYS_gettid)) | (is_robust ? FUTEX_WAITERS : 0));
  futex_wake_all(status.lifeline);
  shared::store(self.started_, 1);
  futex_wake_all(self.started_);
  while (shared::load(self.released_) == 0) {
    futex_wait(self.released_, 0,
               self.clock_ != nullptr ? self.clock_->fit(TickReading::take(), kHeartbeatPeriod)
                                      : kHeartbeatPeriod);
    shared::store(status.heartbeat, monotonic_now());
    mpi::look_for_polling();
  }
  shared::store(status.lifeline, 0);
  futex_wake_all(status.lifeline);
  return nullptr;
}

}  // namespace ringside::probe
