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

  struct Counter {
    std::uint64_t launches = 0;
    double total = 0;
    double minimum = 0;
    double maximum = 0;

    double mean() const { return total / static_cast<double>(launches); }
  };
  // By name.
  using Counters = std::map<std::string, Counter>;

  void add(const TimelineGpuActivity& done);
  void add(const TimelineGpuCounter& counted);
  // By kernel, the one with the most time first.
  std::vector<std::pair<std::string_view, const Counters*>> counters() const;
  // The most time first.
  std::vector<const Entry*> by_time(Group group) const;

 private:
  std::array<std::map<std::string, Entry, std::less<>>, 4> groups_;
  std::map<std::string, Counters> counters_;
};

}  // namespace ringside
