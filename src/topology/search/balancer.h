// Our own search. Where the libraries fix a speed and count the rings that fit, it fixes the number
// of rings and spreads them so that the fullest link is as empty as it can be.
//
// Each ring is the cheapest tour under prices that rise steeply with a link's load. Taking a few
// rings out and laying them again, over and over, evens the loads.
#pragma once

#include <random>
#include <vector>

#include "topology/search/capacity.h"
#include "topology/search/tour.h"

namespace ringside::topology {

// The farthest paths that rings may use.
struct Reach {
  PathType intra;
  PathType inter;
};

// Every reach that allows a path more than a nearer one, the nearest between GPUs first.
std::vector<Reach> reaches_of(const View& view);

// How a ring meets the network, if the view has one.
enum class Ends {
  kSameNic,
  kAnyNics,
  kMirrored,  // Any, and each ring has a twin that runs backwards. See Terms::cross_nic.
};

class Balancer {
 public:
  Balancer(const View& view, const Demands& demands, Reach reach, Ends ends);

  // Adds one ring, or two if mirrored, with the entry and exit given if they are not -1. False if
  // none is found.
  bool add(int entry = -1, int exit = -1);
  void rebalance(int rounds);

  // In all, when the fullest link is full.
  double bandwidth() const;
  std::vector<Channel> channels() const;

 private:
  struct Ring {
    Channel channel;
    int fixed_entry;
    int fixed_exit;
  };

  // Across nodes the network closes a ring: out of its last GPU, and into its first.
  struct Passage {
    int entry = -1;
    int exit = -1;
    double price = kNoWay;
  };

  bool lay(Ring& ring, int steps);
  Table<double> hop_prices();
  Table<Passage> network_passages(const Ring& ring);  // By last GPU, and then first.
  bool allows(PathType forward, PathType backward, PathType reach) const;
  void load(const Channel& channel, int sign);
  double price(const Demand& forward, const Demand& backward);
  double pressure() const;

  const View& view_;
  const Demands& demands_;
  Reach reach_;
  Ends ends_;
  std::vector<Ring> rings_;
  std::vector<double> fill_per_weight_;  // By link.
  std::vector<int> weights_;
  std::mt19937 random_{1};  // Seeded, so that the same machine always gets the same rings.
};

}  // namespace ringside::topology
