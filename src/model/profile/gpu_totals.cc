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

std::vector<const GpuTotals::Entry*> GpuTotals::by_time(Group group) const {
  std::vector<const Entry*> entries;
  for (const auto& [name, entry] : groups_[static_cast<std::size_t>(group)]) {
    entries.push_back(&entry);
  }
  std::ranges::stable_sort(entries, std::greater(), [](auto* entry) { return entry->times.total; });
  return entries;
}

}  // namespace ringside
