#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "probe/stream/runtime.h"

namespace ringside::probe::stream {

class EventPool;

// A mark is a GPU event of ours, which shows when a stream has reached a certain point.
struct EventReturner {
  EventPool* pool;
  void operator()(Event event) const;
};
using Mark = std::unique_ptr<void, EventReturner>;

// Events are used again, and never destroyed. The job may have copied one into a graph that we do
// not know of, or may have destroyed its context.
class EventPool {
 public:
  explicit EventPool(bool is_timed) : is_timed_(is_timed) {}

  // In the current context. Null if no event can be made.
  Mark take(const Runtime& runtime);
  void give_back(Event event);

 private:
  bool is_timed_;
  std::mutex mutex_;
  std::vector<Event> unused_;
};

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

struct Bounds {
  Nanoseconds earliest = 0;
  Nanoseconds latest = 0;
};

std::optional<Nanoseconds> time_between(const Runtime& runtime, const Mark& from, const Mark& to);

// Turns the times between a GPU's events into times of the host. Only the poller uses it.
class GpuClock {
 public:
  // Returns when the GPU passed the mark. Elapsed times between events have only 24 bits, so the
  // clock keeps this mark as its new reference, and leaves the previous one in `mark`.
  Nanoseconds take(const Runtime& runtime, Mark& mark, Bounds passed);

 private:
  Mark reference_;
  Nanoseconds reference_time_ = 0;
};

// A GPU as one process sees it: one context, from its creation to its end.
struct Gpu {
  Gpu(Runtime& its_runtime, Context its_context) : runtime(its_runtime), context(its_context) {}

  Mark make_mark(bool is_timed) { return (is_timed ? timed_events : events).take(runtime); }

  Runtime& runtime;
  Context context;
  // The GPU's events have gone with the context, whose address may be given to another.
  bool is_destroyed = false;
  EventPool events{false};
  EventPool timed_events{true};
  TimingBudget budget;
  GpuClock clock;
};

}  // namespace ringside::probe::stream
