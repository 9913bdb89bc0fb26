// Programs whose gain from a faster function is known, because the function can be made faster.
//
//   ringside-benchmark-bottlenecks SHAPE SECONDS [FUNCTION PERCENT]
//
// It prints the mean time of a step or, without arguments, the line of `first`, which `second`
// follows. Each shape keeps at most two cores busy.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "base/futex.h"
#include "ringside/ringside.h"

namespace {

using ringside::Nanoseconds;

// About a millisecond.
constexpr double kUnit = 600'000;
double first_scale = 1;
double second_scale = 1;

// Each product needs the one before, so a core's other thread hardly slows it down. As a macro, it
// is all on the line that uses it.
#define MULTIPLY(units)                                                                         \
  for (auto left = static_cast<std::uint64_t>((units)*kUnit), value = left; left > 0; --left) { \
    value = value * value + 1;                                                                  \
    asm volatile("" : "+r"(value));                                                             \
  }

[[gnu::noipa]] void first(double units) { MULTIPLY(units * first_scale) }
[[gnu::noipa]] void second(double units) { MULTIPLY(units * second_scale) }

constexpr int kLineOfFirst = __LINE__ - 3;

Nanoseconds deadline = 0;
std::atomic<long> steps = 0;
// Set when Coz is the profiler.
std::size_t* coz_counter = nullptr;

bool has_time() { return ringside::monotonic_now() < deadline; }

void end_step() {
  ++steps;
  ringside_mark("step");
  if (coz_counter != nullptr) ++std::atomic_ref(*coz_counter);
}

void run_serial() {
  for (; has_time(); end_step()) {
    first(12);
    second(8);
  }
}

void run_with_sleep() {
  for (; has_time(); end_step()) {
    first(12);
    ringside::sleep_for(8 * ringside::kMillisecond);
  }
}

void run_fork_and_join() {
  for (; has_time(); end_step()) {
    std::thread other(second, 21);
    first(30);
    other.join();
  }
}

// `meet` returns once both threads have called it.
void run_in_step(auto meet) {
  std::atomic<long> last_step = -1;
  std::thread other([&] {
    for (long step = 0; last_step < 0 || step <= last_step; ++step) {
      second(21);
      meet();
    }
  });
  for (long step = 0; last_step < 0; ++step, end_step()) {
    first(30);
    if (!has_time()) last_step = step;
    meet();
  }
  other.join();
}

void run_with_barrier() {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 2);
  run_in_step([&] { pthread_barrier_wait(&barrier); });
}

// As in OpenMP's runtimes, which no wrapper sees.
void run_with_own_barrier(bool spins) {
  std::uint32_t arrivals = 0;
  run_in_step([&] {
    const std::uint32_t own = ++std::atomic_ref(arrivals);
    if (own % 2 == 0) return ringside::futex_wake_all(arrivals);
    while (std::atomic_ref(arrivals) == own) {
      if (!spins) ringside::futex_wait(arrivals, own, ringside::kSecond);
    }
  });
}

void run_with_mutex() {
  std::mutex mutex;
  const auto work = [&] {
    for (; has_time(); end_step()) {
      second(10);
      const std::lock_guard lock(mutex);
      first(20);
    }
  };
  std::thread other(work);
  work();
  other.join();
}

void run_pipeline() {
  std::mutex mutex;
  std::condition_variable changed;
  int queued = 0;
  bool has_ended = false;
  const auto change = [&](auto is_ready, int by) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return has_ended || is_ready(); });
    queued += by;
    has_ended = has_ended || !has_time();
    changed.notify_all();
    return !has_ended;
  };
  std::thread producer([&] {
    while (change([&] { return queued < 1; }, 1)) second(14);
  });
  for (; change([&] { return queued > 0; }, -1); end_step()) first(20);
  producer.join();
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string, void (*)()> shapes = {
      {"serial", run_serial},
      {"sleep", run_with_sleep},
      {"join", run_fork_and_join},
      {"barrier", run_with_barrier},
      {"spinning", [] { run_with_own_barrier(true); }},
      {"futex", [] { run_with_own_barrier(false); }},
      {"mutex", run_with_mutex},
      {"pipeline", run_pipeline}};
  if (count == 1) return std::printf("%d\n", kLineOfFirst) < 0 ? 1 : 0;
  if ((count != 3 && count != 5) || !shapes.contains(words[1])) return 2;
  if (count == 5) {
    (words[3] == std::string("first") ? first_scale : second_scale) =
        1 - std::strtod(words[4], nullptr) / 100;
  }
  if (void* find = dlsym(RTLD_DEFAULT, "_coz_get_counter"); find && !ringside_is_recording()) {
    coz_counter = reinterpret_cast<std::size_t* (*)(int, const char*)>(find)(1, "step");
  }
  const Nanoseconds began = ringside::monotonic_now();
  deadline = began + ringside::from_seconds(std::strtod(words[2], nullptr));
  shapes.at(words[1])();
  std::printf("%f\n",
              ringside::to_seconds(ringside::monotonic_now() - began) / static_cast<double>(steps));
}
