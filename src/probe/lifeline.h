#pragma once

#include <pthread.h>

#include "abi/ring.h"
#include "probe/quick_clock.h"

namespace ringside::probe {

// A sleeping thread that holds the ring's robust futex, renews its heartbeat, fits its clock and
// notices when the program polls.
//
// Naming the rank that died first needs the moment each death began. The end of a process, as its
// parent sees it, comes only after the GPU driver has torn it down, for one process after another.
// The futex also works across PID namespaces, is not inherited by forked children, and survives a
// job that closes all descriptors.
class Lifeline {
 public:
  void hold(RingStatus& status, QuickClock& clock);
  // The thread must not keep a process alive whose own threads have all ended.
  void release();

 private:
  static void* run(void* lifeline);

  RingStatus* status_ = nullptr;
  // Null where the ticks cannot be trusted.
  QuickClock* clock_ = nullptr;
  pthread_t thread_{};
  std::uint32_t started_ = 0;
  std::uint32_t released_ = 0;
};

}  // namespace ringside::probe
