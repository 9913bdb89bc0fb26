#include "model/profile/gpu_totals.h"

#include <algorithm>

namespace ringside {

void GpuTotals::add(const TimelineGpuActivity& done) {
  constexpr std::array kGroupOfKind = {Group::kCalls,  Group::kKernels,     Group::kCopies,
                                       Group::kCopies, Group::kAllocations, Group::kAllocations};
  auto& entries = groups_[static_cast<std::size_t>(entry_for(kGroupOfKind, done.activity.kind))];
  auto known = entries.find(done.name);
  if (known == entries.end()) {
    known = entries.emplace(done.name, Entry()).first;
    known->second.name = known->first;
  }
  known->second.times.add(done.activity.end - done.activity.begin);
  known->second.bytes += done.activity.bytes;
}

void GpuTotals::add(const TimelineGpuCounter& counted) {
  const double value = counted.reading.value;
  Counter& counter = counters_[std::string(counted.kernel)]
                         .try_emplace(std::string(counted.counter), Counter{0, 0, value, value})
                         .first->second;
  counter = {counter.launches + 1, counter.total + value, std::min(counter.minimum, value),
             std::max(counter.maximum, value)};
}

std::vector<std::pair<std::string_view, const GpuTotals::Counters*>> GpuTotals::counters() const {
  std::vector<std::pair<std::string_view, const Counters*>> kernels;
  kernels.reserve(counters_.size());
  for (const auto& [kernel, counters] : counters_) kernels.emplace_back(kernel, &counters);
  const auto& timed = groups_[static_cast<std::size_t>(Group::kKernels)];
  std::ranges::stable_sort(kernels, std::greater(), [&](const auto& kernel) {
    const auto entry = timed.find(kernel.first);
    return entry != timed.end() ? entry->second.times.total : 0;
  });
  return kernels;
}

std::vector<const GpuTotals::Entry*> GpuTotals::by_time(Group group) const {
  std::vector<const Entry*> entries;
  for (const auto& [name, entry] : groups_[static_cast<std::size_t>(group)]) {
    entries.push_back(&entry);
  }
  std::ranges::stable_sort(entries, std::greater(), [](auto* entry) { return entry->times.total; });
  return entries;
}

}  // namespace ringside
