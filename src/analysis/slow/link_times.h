// Measures links, and picks out those that are much slower than comparable ones.
#pragma once

#include "analysis/slow/candidates.h"

namespace ringside {

// A link or, where the library does not show links, a whole communicator.
struct SlowPath {
  CommunicatorIndex communicator = 0;
  // Both are null for a communicator.
  const Member* sender = nullptr;
  const Member* receiver = nullptr;
  std::optional<int> channel;
  bool is_point_to_point = false;
  // A call of `call_bytes` puts `bytes` on the path, which takes `time` nanoseconds.
  double call_bytes = 0;
  double bytes = 0;
  double time = 0;
  double usual_time = 0;
  // The member whose network adapter sends, if that is known.
  const Member* relay = nullptr;
};

std::vector<SlowPath> find_slow_paths(const Timing& timing);

}  // namespace ringside
