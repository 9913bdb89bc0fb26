#include "probe/mpi/polling.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "probe/process.h"

namespace ringside::probe::mpi {
namespace {

// The kernel's timer slack makes any sleep longer than this.
constexpr Nanoseconds kShortestPause = 40'000;
// A time slice is longer than this.
constexpr Nanoseconds kLongPause = 500'000;

// The time between two tests is a pause or a gap, by its length.
struct TestCounts {
  std::uint64_t tests = 0;
  std::uint64_t pauses = 0;
  std::uint64_t long_pauses = 0;
  Nanoseconds in_gaps = 0;
  Nanoseconds in_pauses = 0;

  TestCounts operator-(const TestCounts& earlier) const {
    return {tests - earlier.tests, pauses - earlier.pauses, long_pauses - earlier.long_pauses,
            in_gaps - earlier.in_gaps, in_pauses - earlier.in_pauses};
  }
};

// By serial modulo the size.
using Serials = std::array<std::uint64_t, 32>;

// The watched thread writes this. The lifeline's resets the last two, and a store that gets lost
// between them is made again by the next test.
struct Tester {
  pthread_t thread{};
  clockid_t cpu_clock = 0;
  Nanoseconds last_test = 0;
  TestCounts counts;
  Nanoseconds shortest_pause = kNever;
  Serials missed{};
};
Tester tester;

// What the lifeline's thread saw when it last judged.
struct Judgement {
  Nanoseconds time = 0;
  Nanoseconds cpu_time = 0;
  std::uint64_t last_call = 0;
  TestCounts counts;
  // The calls that are marked as polled.
  Serials marked{};
  // The beats since it last polled, and its CPU time then.
  int doubts = 0;
  Nanoseconds cpu_time_when_polling = 0;
};
Judgement judged;

bool has_only_polled(const TestCounts& counts, Nanoseconds cpu_time, Nanoseconds elapsed,
                     Nanoseconds shortest_pause) {
  // These leave room for an interpreter, and for caches that other threads have made cold.
  constexpr Nanoseconds kLongestIdleGap = 3'000;
  constexpr Nanoseconds kLongestColdGap = 12'000;
  constexpr Nanoseconds kMostWorkPerSleep = 250'000;
  constexpr std::uint64_t kTestsPerPreemption = 1000;
  const auto tests = static_cast<Nanoseconds>(counts.tests);
  // The library may yield the core in a test.
  const Nanoseconds longest_gap = elapsed / tests < kLongPause ? kLongestIdleGap : kLongestColdGap;
  if ((counts.in_gaps + counts.in_pauses) / tests < longest_gap) return true;
  const Nanoseconds gap = counts.in_gaps / tests;
  if (counts.pauses <= counts.tests / kTestsPerPreemption) return gap < longest_gap;
  // A thread that lacks a core also has little CPU time, but some of its pauses are no longer than
  // its work.
  const Nanoseconds work = cpu_time / static_cast<Nanoseconds>(counts.pauses);
  return gap < kLongestColdGap && work < std::min(kMostWorkPerSleep, shortest_pause / 2);
}

// A thread that yields its core between its tests has the time of other threads in its gaps.
bool has_only_yielded(const TestCounts& counts, const Serials& missed, Nanoseconds cpu_time,
                      Nanoseconds elapsed) {
  constexpr Nanoseconds kMostWorkPerYield = 10'000;
  // Beside threads that compute, its turns are few and slow, since they start with cold caches. A
  // thread that is preempted runs for longer than this, even among others that wake up often.
  constexpr Nanoseconds kMostWorkPerLongPause = 100'000;
  if (cpu_time < kMostWorkPerLongPause * static_cast<Nanoseconds>(counts.long_pauses)) return true;
  const auto polled = std::ssize(missed) - std::ranges::count(missed, 0U);
  return cpu_time < elapsed * 2 / 3 &&
         cpu_time * polled < kMostWorkPerYield * static_cast<Nanoseconds>(counts.tests);
}

CallSlot* open_call(const RingWriter& writer, std::uint64_t serial) {
  CallSlot* call = writer.call(serial);
  return call != nullptr && shared::load(call->kernels_ended) == 0 ? call : nullptr;
}

// No other thread writes this field of a call on the host, except to reuse the slot.
void mark(const RingWriter& writer, std::uint64_t serial, Nanoseconds since) {
  CallSlot* call = open_call(writer, serial);
  if (call == nullptr) return;
  shared::store(call->proxy_moved, since);
  if (writer.call(serial) == nullptr) shared::store(call->proxy_moved, 0);
}

void mark_only(const RingWriter& writer, const Serials& serials, Nanoseconds since) {
  for (std::size_t index = 0; index < serials.size(); ++index) {
    std::uint64_t& marked = judged.marked[index];
    // Two requests that take turns in one place must not look like progress.
    if (serials[index] != 0 && open_call(writer, marked) != nullptr) continue;
    mark(writer, std::exchange(marked, serials[index]), 0);
    mark(writer, marked, since);
  }
}

}  // namespace

void watch_for_polling() {
  if (pthread_getcpuclockid(pthread_self(), &tester.cpu_clock) == 0) {
    shared::store(tester.thread, pthread_self());
  }
}

bool may_poll() {
  return shared::load(tester.thread) == pthread_self() && shared::load(current_recorder) != nullptr;
}

Test::Test() : is_watched_(may_poll()) {
  if (!is_watched_) return;
  const Nanoseconds between = current_recorder->writer.now() - tester.last_test;
  shared::increment(tester.counts.tests);
  if (between < kShortestPause) {
    shared::store(tester.counts.in_gaps, tester.counts.in_gaps + between);
    return;
  }
  shared::increment(tester.counts.pauses);
  shared::store(tester.counts.in_pauses, tester.counts.in_pauses + between);
  if (between >= kLongPause) shared::increment(tester.counts.long_pauses);
  shared::store(tester.shortest_pause, std::min(shared::load(tester.shortest_pause), between));
}

Test::~Test() {
  if (is_watched_) tester.last_test = current_recorder->writer.now();
}

void Test::note_miss(std::uint64_t serial) const {
  if (is_watched_) shared::store(tester.missed[serial % tester.missed.size()], serial);
}

void look_for_polling() {
  // A loop may sleep this long between its tests.
  constexpr Nanoseconds kLongestSleep = 3 * kSecond;
  constexpr Nanoseconds kMostWorkWithoutTest = 20 * kMillisecond;
  // One beat can be disturbed, as when the thread's stack is taken.
  constexpr int kMostDoubts = 2;
  // On a crowded core a beat has too few turns to tell by.
  constexpr Nanoseconds kMostDoubtfulWork = 10 * kMillisecond;
  const Recorder* recorder = shared::load(current_recorder);
  timespec used{};
  if (recorder == nullptr || shared::load(tester.counts.tests) == 0 ||
      clock_gettime(tester.cpu_clock, &used) != 0) {
    return;
  }
  const RingWriter& writer = recorder->writer;
  const Nanoseconds now = writer.now();
  const Nanoseconds cpu_time = used.tv_sec * kSecond + used.tv_nsec;
  const std::uint64_t last_call = shared::load(writer.ring().status.calls);
  const TestCounts counts = shared::copy_out(tester.counts);
  const TestCounts added = counts - judged.counts;
  const Nanoseconds elapsed = now - judged.time;
  const Nanoseconds worked = cpu_time - judged.cpu_time;
  const bool has_moved = last_call != judged.last_call;
  if (!has_moved && added.tests == 0 && elapsed < kLongestSleep && worked < kMostWorkWithoutTest) {
    return;
  }

  Serials missed{};
  for (std::size_t index = 0; index < missed.size(); ++index) {
    missed[index] = shared::load(tester.missed[index]);
    shared::store(tester.missed[index], 0);
  }
  const bool has_stopped = has_moved || added.tests == 0;
  if (!has_stopped &&
      (has_only_polled(added, worked, elapsed, shared::load(tester.shortest_pause)) ||
       has_only_yielded(added, missed, worked, elapsed))) {
    mark_only(writer, missed, judged.time);
    judged.doubts = 0;
    judged.cpu_time_when_polling = cpu_time;
  } else if (has_stopped || (++judged.doubts > kMostDoubts &&
                             cpu_time - judged.cpu_time_when_polling > kMostDoubtfulWork)) {
    mark_only(writer, {}, 0);
  }
  shared::store(tester.shortest_pause, kNever);
  judged.time = now;
  judged.cpu_time = cpu_time;
  judged.last_call = last_call;
  judged.counts = counts;
}

}  // namespace ringside::probe::mpi
