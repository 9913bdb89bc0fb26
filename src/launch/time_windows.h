#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/text.h"

namespace ringside {

// Wait for `delay`, record for `duration`, and do both `repeat` times.
struct WindowSeries {
  Nanoseconds delay = 0;
  // 0 means until the end.
  Nanoseconds duration = 0;
  // 0 means for ever.
  std::int64_t repeat = 1;
};

// DELAY:DURATION[:REPEAT], in seconds.
inline std::optional<WindowSeries> parse_window_series(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ':');
  const auto colons = static_cast<std::size_t>(std::count(text.begin(), text.end(), ':'));
  if (colons < 1 || colons > 2 || parts.size() != colons + 1) return std::nullopt;
  const double delay = parse_number(trim(parts[0])).value_or(-1);
  const double duration = parse_number(trim(parts[1])).value_or(-1);
  const int repeat = colons == 2 ? parse_integer<int>(trim(parts[2])).value_or(-1) : 1;
  const auto is_time = [](double seconds) { return seconds >= 0 && seconds <= 1e8; };
  if (!is_time(delay) || !is_time(duration) || repeat < 0) return std::nullopt;
  return WindowSeries{from_seconds(delay), from_seconds(duration), repeat};
}

struct TimeWindows {
  // Each series begins when the one before is over.
  std::vector<WindowSeries> series = {WindowSeries()};
  Nanoseconds start = monotonic_now();

  bool contain(Nanoseconds time) const {
    Nanoseconds passed = std::max<Nanoseconds>(time - start, 0);
    for (const auto& [delay, duration, repeat] : series) {
      if (duration == 0) return passed >= delay;
      const Nanoseconds cycle = delay + duration;
      if (repeat == 0 || passed / cycle < repeat) return passed % cycle >= delay;
      passed -= repeat * cycle;
    }
    return false;
  }
};

}  // namespace ringside
