// Ringside's own search. The libraries fix a speed and count the rings that fit. This fixes the
// number of rings, and minimises the utilisation of the fullest link.
//
// Each ring is the cheapest tour under link costs that rise steeply with load. Repeatedly removing
// a few rings and routing them again evens out the loads.
#pragma once

#include <random>
#include <vector>

#include "topology/search/capacity.h"
#include "topology/search/tour.h"

namespace ringside::topology {

// The farthest paths that rings may use.
struct PathLimits {
  PathType intra;
  PathType inter;
};

// Every pair of path types that the view has, sorted by the type between GPUs first.
std::vector<PathLimits> path_limits_of(const View& view);

// Which NICs a ring may enter and leave by, if the job uses the network.
enum class NicPairing {
  kSameNic,
  kAnyNics,
  kMirrored,  // Any NICs, and each ring is paired with its reverse. See Terms::cross_nic.
};

class Balancer {
 public:
  Balancer(const View& view, const Demands& demands, PathLimits limits, NicPairing pairing);

  // Adds one ring, or two if mirrored, with the entry and exit given if they are not -1. False if
  // none is found.
  bool add(int entry = -1, int exit = -1);
  void rebalance(int rounds);

  // The total GB/s of all rings at the speed that saturates the fullest link.
  double bandwidth() const;
  std::vector<Channel> channels() const;

 private:
  struct Ring {
    Channel channel;
    int fixed_entry;
    int fixed_exit;
  };

  // Across nodes the network closes a ring: out of its last GPU, and into its first.
  struct NetworkHop {
    int entry = -1;
    int exit = -1;
    double price = kNoWay;
  };

  bool lay(Ring& ring, int steps);
  Table<double> hop_prices();
  Table<NetworkHop> network_hops(const Ring& ring);  // By last GPU, and then first.
  bool allows(PathType forward, PathType backward, PathType limit) const;
  void load(const Channel& channel, int sign);
  double price(const Demand& forward, const Demand& backward);
  double total_cost() const;

  const View& view_;
  const Demands& demands_;
  PathLimits limits_;
  NicPairing pairing_;
  std::vector<Ring> rings_;
  std::vector<double> fill_per_weight_;  // By link.
  std::vector<int> weights_;
  std::mt19937 random_{1};  // Seeded, so that the same machine always gets the same rings.
};

}  // namespace ringside::topology
