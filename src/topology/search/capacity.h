// What traffic costs on each link, and what the links have left.
#pragma once

#include <cstdint>
#include <vector>

#include "topology/search/graph.h"
#include "topology/view.h"

namespace ringside::topology {

// A flow weighs this much on a link of its path. Every surcharge is a whole number of these parts,
// so the accounts are exact.
inline constexpr int kFullWeight = 80;

struct Charge {
  int link;
  int weight;
};
using Demand = std::vector<Charge>;

// The demand of each path in a view.
struct Demands {
  explicit Demands(const View& view);

  Table<Demand> gpu_to_gpu;
  Table<Demand> gpu_to_port;
  Table<Demand> port_to_gpu;
  // By head: all GPUs exchange a flow with the switch, and the head a second one.
  std::vector<Demand> multicast;
};

class Ledger {
 public:
  explicit Ledger(const Hardware& hardware);

  bool has_room(int link, float bandwidth) const;
  // Takes all of the demand, or none of it.
  bool take(const Demand& demand, float bandwidth);
  void give_back(const Demand& demand, float bandwidth);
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
