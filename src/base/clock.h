#pragma once

#include <cstdint>
#include <ctime>
#include <limits>

namespace ringside {

// A duration, or a time on the clock that its owner names. As a time, 0 means "has not happened".
using Nanoseconds = std::int64_t;

inline constexpr Nanoseconds kMillisecond = 1'000'000;
inline constexpr Nanoseconds kSecond = 1000 * kMillisecond;
// Later than any real time, yet safe to add to and subtract from.
inline constexpr Nanoseconds kNever = std::numeric_limits<Nanoseconds>::max() / 2;

inline Nanoseconds read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline Nanoseconds monotonic_now() { return read_clock(CLOCK_MONOTONIC); }
inline Nanoseconds epoch_now() { return read_clock(CLOCK_REALTIME); }

// What to add to a monotonic time of this process to get a time since the Unix epoch.
inline Nanoseconds epoch_offset() { return epoch_now() - monotonic_now(); }

inline timespec to_timespec(Nanoseconds duration) {
  return {duration / kSecond, duration % kSecond};
}

inline void sleep_for(Nanoseconds duration) {
  const timespec time = to_timespec(duration);
  nanosleep(&time, nullptr);
}

inline Nanoseconds from_seconds(double seconds) {
  return static_cast<Nanoseconds>(seconds * kSecond);
}
inline double to_seconds(Nanoseconds duration) { return static_cast<double>(duration) / kSecond; }

// Times that are 0, which means unknown, stay 0.
template <class... Times>
constexpr void shift_times(Nanoseconds shift, Times&... times) {
  ((times += times != 0 ? shift : 0), ...);
}

}  // namespace ringside
