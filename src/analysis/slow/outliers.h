// Tells a rank that is late again and again from one that has had bad luck.
#pragma once

#include "analysis/slow/comparison.h"

namespace ringside {

struct Outlier {
  const Comparison* comparison = nullptr;
  const Comparison::Row* row = nullptr;
  // The rank is late in the periods from `first` up to, but not including, `last`.
  std::size_t first = 0;
  std::size_t last = 0;
  // By period: what a fix would take away. One-off delays are left in.
  std::vector<Nanoseconds> removable;
  std::vector<bool> is_late;
  bool is_on_host = false;

  Nanoseconds since() const { return comparison->edges[first]; }
  Nanoseconds until() const { return comparison->edges[last]; }
  bool goes_on() const { return last == comparison->periods(); }
  // The time that the cost is a share of: since the lateness began or, if it is over, all the time.
  Nanoseconds duration() const;
  Nanoseconds total() const;
  double share() const { return static_cast<double>(total()) / static_cast<double>(duration()); }
};

std::vector<Outlier> find_outliers(const Comparison& comparison);

}  // namespace ringside
