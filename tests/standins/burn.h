#pragma once

#include <unistd.h>

#include "base/clock.h"

inline ringside::Nanoseconds cpu_time() { return ringside::read_clock(CLOCK_THREAD_CPUTIME_ID); }

// After a last call, so that it does not become a jump.
inline void keep_frame() { asm volatile(""); }

// Uses this much CPU time, nearly all in the caller's own code.
[[gnu::always_inline]] inline void burn(ringside::Nanoseconds time) {
  for (const ringside::Nanoseconds end = cpu_time() + time; cpu_time() < end;) {
    for (int step = 0; step < 50'000; ++step) asm volatile("");
  }
}
