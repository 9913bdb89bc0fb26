#pragma once

#include <algorithm>
#include <deque>

#include "base/tick_reading.h"

namespace ringside {

// Turns the processor's ticks into monotonic time, by interpolating between readings of both.
class TickClock {
 public:
  TickClock() { read(); }

  TickReading read() {
    constexpr std::size_t kReadingsKept = 4096;
    if (readings_.size() == kReadingsKept) readings_.pop_front();
    return readings_.emplace_back(TickReading::take());
  }

  Nanoseconds time_at(std::uint64_t ticks) {
    if (ticks - from_.ticks > span_) choose_span(ticks);
    const auto passed = static_cast<double>(static_cast<std::int64_t>(ticks - from_.ticks));
    // The job could have written anything.
    return from_.time + static_cast<Nanoseconds>(std::clamp(passed * tick_length_, -1e15, 1e15));
  }

 private:
  // Outside the range of the readings, the first and the last give the rate.
  void choose_span(std::uint64_t ticks) {
    auto to = std::ranges::lower_bound(readings_, ticks, {}, &TickReading::ticks);
    const bool is_between = to != readings_.begin() && to != readings_.end();
    from_ = is_between ? *(to - 1) : readings_.front();
    if (!is_between) to = readings_.end() - 1;
    tick_length_ = static_cast<double>(to->time - from_.time) /
                   static_cast<double>(std::max<std::uint64_t>(to->ticks - from_.ticks, 1));
    span_ = is_between ? to->ticks - from_.ticks : 0;
  }

  std::deque<TickReading> readings_;
  TickReading from_;
  std::uint64_t span_ = 0;
  double tick_length_ = 0;
};

}  // namespace ringside
