// Solves a small travelling salesman problem by branch and bound.
#pragma once

#include <limits>
#include <vector>

namespace ringside::topology {

inline constexpr double kNoWay = std::numeric_limits<double>::infinity();

// `cost[a][b]` is paid for each step, and `closing[last][first]` once. Returns the best order found
// from `starts` within about `steps` steps, or none.
std::vector<int> cheapest_tour(const std::vector<std::vector<double>>& cost,
                               const std::vector<std::vector<double>>& closing,
                               std::vector<int> starts, int steps);

}  // namespace ringside::topology
