// The bandwidth that a path needs on each link, and the bandwidth that the links have left.
#pragma once

#include <cstdint>
#include <vector>

#include "topology/search/graph.h"
#include "topology/view.h"

namespace ringside::topology {

// The weight of a flow on a link without overhead. The overheads of a fifth and an eighth are whole
// numbers on this scale, so reserving and releasing never round.
inline constexpr int kFullWeight = 80;

struct LinkDemand {
  int link;
  int weight;
};
using Demand = std::vector<LinkDemand>;

// The demand of each path in a view.
struct Demands {
  explicit Demands(const View& view);

  Table<Demand> gpu_to_gpu;
  Table<Demand> gpu_to_port;
  Table<Demand> port_to_gpu;
  // By NVLS head. Every GPU sends one flow to the switch and receives one, and the head two.
  std::vector<Demand> multicast;
};

class ResidualCapacity {
 public:
  explicit ResidualCapacity(const Hardware& hardware);

  bool has_room(int link, float bandwidth) const;
  // Reserves all of the demand, or none of it.
  bool reserve(const Demand& demand, float bandwidth);
  void release(const Demand& demand, float bandwidth);
  // In GB/s.
  double left(int link) const;

 private:
  std::vector<std::int64_t> left_;
};

// By link, the GB/s that a ring or tree graph puts on it.
std::vector<double> link_loads(const View& view, const Graph& graph);

// The largest share of its capacity that any link carries. Above 1, the graph does not fit.
double peak_utilisation(const View& view, const Graph& graph);

}  // namespace ringside::topology
