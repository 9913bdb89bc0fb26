#pragma once

#include <algorithm>
#include <utility>

#include "base/clock.h"

namespace ringside {

// Work that runs less often when it is expensive, so that it takes a bounded share of a core.
class PeriodicTask {
 public:
  template <class Work>
  void run_if_due(Nanoseconds now, Nanoseconds period, Work work) {
    // Periods of a second or more are the default, which runs for weeks, so they get a smaller
    // share.
    const int rest_per_work = period >= kSecond ? 1000 : 10;
    if (now < due_) return;
    const Nanoseconds before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    work();
    // One expensive run, as when tables are first read, is no reason for a long gap.
    const Nanoseconds cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - before;
    due_ = now + std::max(period, rest_per_work * std::min(cost, std::exchange(last_cost_, cost)));
  }

  void make_due() { due_ = 0; }

 private:
  Nanoseconds due_ = 0;
  Nanoseconds last_cost_ = 0;
};

}  // namespace ringside
