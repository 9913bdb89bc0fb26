// How many bytes calls move, and how fast.
#pragma once

#include "model/profile/replay.h"

namespace ringside {

// What a rank must send and receive if it deals with each peer directly. What stays on the rank
// does not count, and the library's algorithm may pass data on through others.
struct Moved {
  // A number in the communicator, or kAllPeers.
  int peer = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};
inline constexpr int kAllPeers = -1;

Moved moved_by(const TrafficTotal& calls, const Member& member, const Communicator& communicator);

// What one rank exchanged with one peer on one communicator, over the whole attempt.
struct Traffic {
  int rank = 0;
  const Communicator* communicator = nullptr;
  Moved moved;
};

// Sorted by rank. Adds to `notes` if some traffic is missing.
std::vector<Traffic> total_traffic(const Selection& selection, std::vector<std::string>& notes);

// Whether the function's count is one rank's slice, not the whole buffer.
constexpr bool is_counted_per_rank(Function function) {
  return function == Function::kAllGather || function == Function::kReduceScatter ||
         function == Function::kAllToAll || function == Function::kGather ||
         function == Function::kScatter;
}

// Covers the calls of one communicator, function and power of two in size, on all selected ranks.
// The size and both rates are as nccl-tests defines them (its doc/PERFORMANCE.md).
struct Bandwidth {
  const Communicator* communicator = nullptr;
  Function function = Function::kUnknown;
  std::uint64_t calls = 0;
  // Means of one call.
  double bytes = 0;
  double seconds = 0;

  // In bytes a second.
  double of_algorithm() const { return bytes / seconds; }
  double of_bus() const;
};

// Leaves out calls whose ends are not seen, or whose counts differ by peer. The most time first.
std::vector<Bandwidth> measure_bandwidths(const Selection& selection);

}  // namespace ringside
