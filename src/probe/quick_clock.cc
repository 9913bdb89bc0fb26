#include "probe/quick_clock.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/descriptor.h"

namespace ringside::probe {

bool QuickClock::is_possible() {
  // The kernel takes a source off this list when it finds it unsteady.
  const Descriptor file(open("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                             O_RDONLY | O_CLOEXEC));
  std::array<char, 256> sources{' '};
  return read(file.get(), &sources[1], sources.size() - 2) > 0 &&
         std::strstr(sources.data(), processor::kTickSourceAsListed) != nullptr;
}

Nanoseconds QuickClock::fit(TickReading now, Nanoseconds longest) {
  constexpr Nanoseconds kShortest = kMillisecond;
  constexpr Nanoseconds kLargestSmoothedError = 2000;
  const TickReading last = std::exchange(last_, now);
  const Nanoseconds measured = now.time - last.time;
  const Nanoseconds foretold = at(
      now.ticks, [&] { return now.time; }, 1);
  shared::store(start_, ~std::uint64_t{0} / 2);
  if (last.time == 0 || now.ticks <= last.ticks || measured < kShortest / 2) return kShortest;

  // A small error is made up for by the next fit, so that time never jumps back. A large one means
  // that the kernel has changed its clock's rate, or that the machine was suspended.
  const bool is_off = std::abs(foretold - now.time) > kLargestSmoothedError;
  const Nanoseconds error = is_off ? 0 : foretold - now.time;
  const Nanoseconds period = is_off ? kShortest : std::min(2 * measured, longest);
  const double slope = static_cast<double>(measured) / static_cast<double>(now.ticks - last.ticks);
  const double correction = 1 - static_cast<double>(error) / static_cast<double>(period);
  shared::store(reach_, static_cast<std::uint64_t>(2 * static_cast<double>(period) / slope));
  shared::store(time_, now.time + error);
  shared::store(slope_, static_cast<std::uint64_t>(slope * correction * (1ULL << kSlopeBits)));
  shared::store(start_, now.ticks);
  return period;
}

}  // namespace ringside::probe
