#pragma once

#include "abi/shared_memory.h"
#include "base/tick_reading.h"

namespace ringside::probe {

// CLOCK_MONOTONIC for the price of reading the processor's ticks, which is half that of asking for
// it. One thread keeps fitting a line to both clocks, and any thread reads the time off the line.
class QuickClock {
 public:
  // About the cost of two readings. Finer digits are noise, and would be a seventh of a recording.
  static constexpr Nanoseconds kResolution = 64;

  // Whether the kernel trusts the ticks to be steady, and the same on all cores.
  static bool is_possible();

  // Calls `otherwise` if the line does not reach that far: before the second fit, or when the next
  // one is overdue.
  Nanoseconds at(std::uint64_t ticks, auto otherwise, Nanoseconds resolution = kResolution) const {
    const std::uint64_t start = shared::load(start_);
    const std::uint64_t passed = ticks - start;
    if (passed >= shared::load(reach_)) return otherwise();
    const Nanoseconds time =
        shared::load(time_) + static_cast<Nanoseconds>(passed * shared::load(slope_) >> kSlopeBits);
    return shared::load(start_) == start ? time & -resolution : otherwise();
  }

  // Returns how soon the next fit is due: at most `longest`, and sooner while the rate is in doubt.
  Nanoseconds fit(TickReading now, Nanoseconds longest);

 private:
  static constexpr int kSlopeBits = 32;

  // In ticks. While the line is refitted, `start_` is set so that no tick count is within reach.
  std::uint64_t start_ = 0;
  std::uint64_t reach_ = 0;
  Nanoseconds time_ = 0;
  // Nanoseconds per tick, in fixed point.
  std::uint64_t slope_ = 0;
  TickReading last_;
};

}  // namespace ringside::probe
