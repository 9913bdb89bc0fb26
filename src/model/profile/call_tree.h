#pragma once

#include <vector>

#include "base/clock.h"
#include "base/interner.h"

namespace ringside {

// The statistics of some durations, by Welford's and Chan's updates.
struct Durations {
  void add(Nanoseconds duration) { merge({1, duration, duration, duration, 0}); }
  void merge(const Durations& other);
  double mean() const {
    return count > 0 ? static_cast<double>(total) / static_cast<double>(count) : 0;
  }
  // The population standard deviation.
  double deviation() const;

  std::uint64_t count = 0;
  Nanoseconds total = 0;
  Nanoseconds minimum = 0;
  Nanoseconds maximum = 0;
  double squared_distances = 0;
};

struct ProfileEntry {
  std::uint64_t count() const { return visits.count + untimed; }

  // An id that the tree's user gives the function or region.
  std::uint32_t name = 0;
  Durations visits;
  // Time in a recursion counts once.
  Nanoseconds total = 0;
  Nanoseconds self = 0;
  // Samples in this function itself, without its callees.
  std::uint64_t samples = 0;
  // Visits whose end is not known.
  std::uint64_t unfinished = 0;
  // Calls that were only counted, and so are not among the visits.
  std::uint64_t untimed = 0;
  // In a tree of regions: when the first visit began.
  Nanoseconds first = kNever;
  // In a tree: 0 at the top level.
  std::size_t depth = 0;
};

class CallTree {
 public:
  static constexpr std::uint32_t kRoot = 0;

  // The node is made if it is new.
  std::uint32_t child(std::uint32_t parent, std::uint32_t name);
  ProfileEntry& operator[](std::uint32_t node) { return nodes_[node].entry; }

  // Depth first, with the costliest sibling first. A node that was never visited, such as one for a
  // process, has the time of its children.
  std::vector<ProfileEntry> in_order() const;

 private:
  struct Node {
    std::uint32_t parent = kRoot;
    ProfileEntry entry;
  };

  PairInterner ids_;
  std::vector<Node> nodes_{1};
};

// One entry per name that was visited, with the most self time first.
std::vector<ProfileEntry> flatten(const std::vector<ProfileEntry>& tree);

}  // namespace ringside
