#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace ringside {

// The value with this share of the others below it, rounding down. `values` must not be empty.
template <class Value>
Value quantile_in_place(std::span<Value> values, double share) {
  const auto place =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

template <class Value>
Value quantile(std::vector<Value> values, double share) {
  return quantile_in_place(std::span(values), share);
}

template <class Value>
Value median(std::vector<Value> values) {
  return quantile(std::move(values), 0.5);
}

// For each of at least two values, the median of the rest.
template <class Value>
class OthersMedian {
 public:
  explicit OthersMedian(std::vector<Value> values) {
    const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
    std::nth_element(values.begin(), middle, values.end());
    middle_ = *middle;
    below_ = *std::max_element(values.begin(), middle);
    above_ = values.size() % 2 == 0 ? middle_ : *std::min_element(middle + 1, values.end());
    is_even_ = values.size() % 2 == 0;
  }

  Value without(Value own) const {
    if (is_even_) return own >= middle_ ? below_ : middle_;
    return ((own >= middle_ ? below_ : middle_) + (own > middle_ ? middle_ : above_)) / 2;
  }

 private:
  Value below_;
  Value middle_;
  Value above_;
  bool is_even_;
};

}  // namespace ringside
