#pragma once

#include <functional>
#include <iterator>
#include <vector>

namespace ringside {

// The result of `make` for each item, in order.
template <class Range, class Make>
auto transformed(const Range& items, Make make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(make, item));
  return results;
}

}  // namespace ringside
