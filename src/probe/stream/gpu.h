#pragma once

#include <optional>

#include "probe/stream/runtime.h"
#include "support/clock.h"

namespace ringside::probe::stream {

// Decides which calls get events that keep the time. A pair of those costs the host and the GPU
// about 3.5 µs and two places in the launch queue, where other events cost a tenth and none.
// Threads may race here, which only makes it a little inexact.
class TimingBudget {
 public:
  // `bytes` are those of the calls between a pair.
  bool take(int pairs, std::uint64_t bytes, Nanoseconds now);
  void give_back(int pairs);

 private:
  struct Account {
    Nanoseconds spent_until = 0;
    Nanoseconds resumes = 0;
  };

  Account large_calls_;
  Account small_calls_;
  int in_flight_ = 0;
};

// What is known of a moment.
struct Bounds {
  Nanoseconds earliest = 0;
  Nanoseconds latest = 0;
};

std::optional<Nanoseconds> time_between(const Runtime& runtime, const Mark& from, const Mark& to);

// Turns the times between a GPU's events into times of the host. Only the poller uses it.
class GpuClock {
 public:
  // When the GPU passed the mark. A time between events has only 24 bits, so the clock keeps this
  // mark as its reference, and leaves the previous one in its place.
  Nanoseconds take(const Runtime& runtime, Mark& mark, Bounds passed);

 private:
  Mark reference_;
  Nanoseconds reference_time_ = 0;
};

// A GPU as one process sees it.
struct Gpu {
  Runtime& runtime;
  Context context;
  TimingBudget budget{};
  GpuClock clock{};
};

}  // namespace ringside::probe::stream
