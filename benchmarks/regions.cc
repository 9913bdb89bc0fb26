// The cost of a region, beside that of two reads of the processor's clock. It prints both, in
// nanoseconds, for each round. Between rounds the agent has time to read, so that none is dropped.
#include <cstdio>
#include <cstdlib>

#include "base/clock.h"
#include "base/processor.h"
#include "ringside/ringside.h"

namespace {

constexpr int kRepeats = 100'000;

template <class Work>
double time_each(Work work) {
  const ringside::Nanoseconds begin = ringside::monotonic_now();
  for (int index = 0; index < kRepeats; ++index) work();
  return static_cast<double>(ringside::monotonic_now() - begin) / kRepeats;
}

}  // namespace

int main(int /*count*/, char** words) {
  for (long round = std::strtol(words[1], nullptr, 10); round > 0; --round) {
    const double clock = time_each([] {
      asm volatile("" ::"r"(ringside::processor::ticks()));
      asm volatile("" ::"r"(ringside::processor::ticks()));
    });
    const double region = time_each([] { const ringside::Region scope("forward pass"); });
    std::printf("%f %f\n", clock, region);
    ringside::sleep_for(40 * ringside::kMillisecond);
  }
}
