// Prints the nanoseconds that one call of a small function takes, by the thread's CPU time.
#include <cstdio>
#include <cstdlib>

#include "base/clock.h"

namespace {
volatile long sink = 0;
}  // namespace

extern "C" [[gnu::noinline]] void traced_leaf(long number) { sink = sink + number; }

extern "C" [[gnu::noinline]] void traced_caller(long number) {
  traced_leaf(number);
  sink = sink + 1;
}

int main(int /*count*/, char** words) {
  const long calls = std::strtol(words[1], nullptr, 10);
  const ringside::Nanoseconds began = ringside::read_clock(CLOCK_THREAD_CPUTIME_ID);
  for (long call = 0; call < calls; call += 2) traced_caller(call);
  const ringside::Nanoseconds spent = ringside::read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
  std::printf("%f\n", static_cast<double>(spent) / static_cast<double>(calls));
}
