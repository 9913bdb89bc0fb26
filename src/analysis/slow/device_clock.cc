#include "analysis/slow/device_clock.h"

#include <algorithm>

namespace ringside {
namespace {

constexpr double kMostDeviceDrift = 200e-6;
// A larger difference between the clocks means that the GPU's clock has jumped.
constexpr Nanoseconds kLatestNotice = kSecond;

struct Stamp {
  Nanoseconds device = 0;
  Nanoseconds* noticed = nullptr;
  // From the GPU's clock to the host's.
  Nanoseconds offset = 0;
};

// The host never notices an event early, so the true offset is the least of those nearby.
template <class Iterator>
void lower_offsets(Iterator first, Iterator last) {
  for (Iterator before = first++; first != last; before = first++) {
    const auto distance = static_cast<double>(std::abs(first->device - before->device));
    const Nanoseconds lowest =
        before->offset + static_cast<Nanoseconds>(distance * kMostDeviceDrift);
    if (*first->noticed - first->device - lowest < kLatestNotice) {
      first->offset = std::min(first->offset, lowest);
    }
  }
}

}  // namespace

void trust_device_clock(std::span<Task> tasks) {
  std::vector<Stamp> stamps;
  stamps.reserve(2 * tasks.size());
  for (Task& task : tasks) {
    const Operation& call = *task.call;
    if (call.device_started == 0 || call.device_ended < call.device_started ||
        call.device_ended > kNever) {
      continue;
    }
    for (const auto& [device, noticed] : {std::pair(call.device_started, &task.span.begin),
                                          std::pair(call.device_ended, &task.span.end)}) {
      const auto time = static_cast<Nanoseconds>(device);
      stamps.push_back({time, noticed, *noticed - time});
    }
  }
  if (stamps.empty()) return;
  const Nanoseconds on_host = *stamps.back().noticed - *stamps.front().noticed;
  if (std::abs(stamps.back().device - stamps.front().device - on_host) > on_host / 3) return;

  lower_offsets(stamps.begin(), stamps.end());
  lower_offsets(stamps.rbegin(), stamps.rend());
  for (const Stamp& stamp : stamps) *stamp.noticed = stamp.device + stamp.offset;
  for (Task& task : tasks) task.span.end = std::max(task.span.begin, task.span.end);
}

}  // namespace ringside
