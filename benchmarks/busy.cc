// A fixed amount of work, a third of it under 64 KiB of stack, for a build without frame pointers.
// It prints how long that took, and when it ended, in nanoseconds.
#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "base/clock.h"
#include "base/hash.h"

namespace {

[[gnu::noinline]] std::uint64_t sort_some(std::uint64_t seed) {
  std::vector<std::uint64_t> values(20'000);
  for (std::uint64_t& value : values) value = ringside::scramble(++seed);
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

[[gnu::noinline]] std::uint64_t descend(int depth, std::uint64_t seed) {
  std::array<volatile std::uint64_t, 64> padding;
  padding[0] = seed;
  return (depth > 0 ? descend(depth - 1, seed) : sort_some(seed)) + padding[0];
}

}  // namespace

int main() {
  const ringside::Nanoseconds begin = ringside::monotonic_now();
  std::uint64_t seed = 1;
  for (int round = 0; round < 900; ++round) seed = descend(round % 3 == 0 ? 128 : 4, seed);
  const ringside::Nanoseconds end = ringside::monotonic_now();
  std::printf("%ld %ld\n", end - begin, end);
}
