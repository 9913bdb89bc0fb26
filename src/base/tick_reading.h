#pragma once

#include "base/clock.h"
#include "base/processor.h"

namespace ringside {

// One moment, by the processor's ticks and in monotonic time.
struct TickReading {
  std::uint64_t ticks = 0;
  Nanoseconds time = 0;

  static TickReading take() {
    constexpr int kTries = 3;
    // Keeps the quickest try, which is the least likely to have been interrupted.
    TickReading best;
    std::uint64_t shortest = UINT64_MAX;
    for (int tries = 0; tries < kTries; ++tries) {
      const std::uint64_t before = processor::ticks();
      const Nanoseconds now = monotonic_now();
      const std::uint64_t duration = processor::ticks() - before;
      if (duration >= shortest) continue;
      best = {before + duration / 2, now};
      shortest = duration;
    }
    return best;
  }
};

}  // namespace ringside
