#include "probe/stream/gpu.h"

#include <algorithm>
#include <utility>

#include "abi/shared_memory.h"

namespace ringside::probe::stream {
namespace {

// The budget for a pair of timed events. 400 µs keeps their cost under 1% of the time. A pair is
// expensive beside a small call, so small calls get far fewer.
constexpr Nanoseconds kTimePerLargePair = 400 * 1000;
constexpr Nanoseconds kTimePerSmallPair = 8 * kMillisecond;
constexpr std::uint64_t kLargeCall = 1 << 20;
constexpr Nanoseconds kLongestBurst = 80 * kMillisecond;
// The launch queue has about a thousand places, and a host that fills it has to wait.
constexpr int kMostPairsInFlight = 48;

}  // namespace

void EventReturner::operator()(Event event) const { pool->give_back(event); }

Mark EventPool::take(const Runtime& runtime) {
  if (const std::lock_guard lock(mutex_); !unused_.empty()) {
    Mark mark(unused_.back(), {this});
    unused_.pop_back();
    return mark;
  }
  constexpr unsigned kDisableTiming = 2;
  // HIP would otherwise flush the GPU's caches at each event.
  constexpr unsigned kDisableSystemFence = 0x20000000;
  const unsigned flags =
      (is_timed_ ? 0 : kDisableTiming) | (runtime.is_hip ? kDisableSystemFence : 0);
  const RelaxedCaptureMode relaxed(runtime);
  Event event = nullptr;
  return {runtime.create_event(&event, flags) == 0 ? event : nullptr, {this}};
}

void EventPool::give_back(Event event) {
  const std::lock_guard lock(mutex_);
  unused_.push_back(event);
}

bool TimingBudget::take(int pairs, std::uint64_t bytes, Nanoseconds now) {
  const bool is_large = bytes >= kLargeCall;
  Account& account = is_large ? large_calls_ : small_calls_;
  if (now < shared::load(account.resumes) ||
      shared::load(in_flight_) + pairs > kMostPairsInFlight) {
    return false;
  }
  const Nanoseconds spent_until = std::max(shared::load(account.spent_until), now) +
                                  pairs * (is_large ? kTimePerLargePair : kTimePerSmallPair);
  shared::store(account.spent_until, spent_until);
  // Waiting until all is paid off times calls in unbroken runs, and leaves most steps untouched.
  if (spent_until - now > kLongestBurst) shared::store(account.resumes, spent_until);
  shared::claim(in_flight_, pairs);
  return true;
}

void TimingBudget::give_back(int pairs) { shared::claim(in_flight_, -pairs); }

std::optional<Nanoseconds> time_between(const Runtime& runtime, const Mark& from, const Mark& to) {
  float milliseconds = 0;
  if (!from || runtime.elapsed_milliseconds(&milliseconds, from.get(), to.get()) != 0) {
    return std::nullopt;
  }
  return static_cast<Nanoseconds>(static_cast<double>(milliseconds) * kMillisecond);
}

// The bounds of each mark narrow down the offset between the clocks, and follow its drift.
Nanoseconds GpuClock::take(const Runtime& runtime, Mark& mark, Bounds passed) {
  const std::optional<Nanoseconds> elapsed = time_between(runtime, reference_, mark);
  const Nanoseconds expected = elapsed ? reference_time_ + *elapsed : passed.earliest;
  std::swap(reference_, mark);
  return reference_time_ = std::max(std::min(expected, passed.latest), passed.earliest);
}

}  // namespace ringside::probe::stream
