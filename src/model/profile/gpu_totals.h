#pragma once

#include <map>

#include "model/profile/call_tree.h"
#include "model/profile/timeline.h"

namespace ringside {

// GPU activity, added up by name.
class GpuTotals {
 public:
  // Fills count as copies, and releases as allocations.
  enum class Group : std::uint8_t { kCalls, kKernels, kCopies, kAllocations };

  struct Entry {
    std::string_view name;
    Durations times;
    std::uint64_t bytes = 0;
  };

  void add(const TimelineGpuActivity& done);
  // The most time first.
  std::vector<const Entry*> by_time(Group group) const;

 private:
  std::array<std::map<std::string, Entry, std::less<>>, 4> groups_;
};

}  // namespace ringside
