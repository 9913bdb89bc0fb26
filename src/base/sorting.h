#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace ringside {

// A stable sort, for ranges that are nearly always sorted already.
template <class Range, class Key = std::identity>
void sort_if_needed(Range&& range, Key key = {}) {
  if (!std::ranges::is_sorted(range, {}, key)) std::ranges::stable_sort(range, {}, key);
}

template <class Value>
void sort_unique(std::vector<Value>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace ringside
