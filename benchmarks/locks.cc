// Prints the nanoseconds of CPU time for one lock and unlock of a mutex, on so many threads.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.h"

int main(int /*count*/, char** words) {
  constexpr int kRepeats = 1'000'000;
  const long count = std::strtol(words[1], nullptr, 10);
  std::mutex mutex;
  const ringside::Nanoseconds began = ringside::read_clock(CLOCK_PROCESS_CPUTIME_ID);
  {
    std::vector<std::jthread> threads(count);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < kRepeats; ++round) const std::lock_guard lock(mutex);
      });
    }
  }
  const ringside::Nanoseconds used = ringside::read_clock(CLOCK_PROCESS_CPUTIME_ID) - began;
  std::printf("%f\n", static_cast<double>(used) / static_cast<double>(count * kRepeats));
}
