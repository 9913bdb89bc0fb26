// AMD's runtimes give times by CLOCK_BOOTTIME, which is ahead by the time that the machine has
// slept.
#pragma once

#include "base/clock.h"

namespace ringside::gpu {

class BootClock {
 public:
  // Uses the quickest attempt, which was disturbed least.
  void measure() {
    Nanoseconds shortest = kNever;
    for (int attempt = 0; attempt < 16; ++attempt) {
      const Nanoseconds before = monotonic_now();
      const Nanoseconds since_boot = read_clock(CLOCK_BOOTTIME);
      const Nanoseconds taken = monotonic_now() - before;
      if (taken >= shortest) continue;
      shortest = taken;
      lead_ = since_boot - before - taken / 2;
    }
  }

  Nanoseconds to_monotonic(std::uint64_t time) const {
    return static_cast<Nanoseconds>(time) - lead_;
  }

 private:
  Nanoseconds lead_ = 0;
};

}  // namespace ringside::gpu
