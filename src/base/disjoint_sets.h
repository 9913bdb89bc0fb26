#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace ringside {

// Union-find over the numbers below a size.
class DisjointSets {
 public:
  explicit DisjointSets(std::size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  std::size_t lowest_with(std::size_t number) {
    while (parents_[number] != number) number = parents_[number] = parents_[parents_[number]];
    return number;
  }

  void join(std::size_t one, std::size_t other) {
    const auto [low, high] = std::minmax({lowest_with(one), lowest_with(other)});
    parents_[high] = low;
  }

 private:
  std::vector<std::size_t> parents_;
};

}  // namespace ringside
