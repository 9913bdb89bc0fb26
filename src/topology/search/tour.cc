#include "topology/search/tour.h"

#include <algorithm>

namespace ringside::topology {
namespace {

using Costs = std::vector<std::vector<double>>;

std::vector<double> cheapest_arrivals(const Costs& cost) {
  std::vector<double> cheapest(cost.size(), kNoWay);
  for (const std::vector<double>& row : cost) {
    for (std::size_t to = 0; to < row.size(); ++to) cheapest[to] = std::min(cheapest[to], row[to]);
  }
  return cheapest;
}

class TourSearch {
 public:
  TourSearch(const Costs& cost, const Costs& closing)
      : cost_(cost),
        closing_(closing),
        arrivals_(cheapest_arrivals(cost)),
        closings_(cheapest_arrivals(closing)),
        visited_(cost.size()),
        choices_(cost.size()) {
    for (std::size_t from = 0; from < cost.size(); ++from) {
      for (std::size_t to = 0; to < cost.size(); ++to) {
        if (cost[from][to] < kNoWay) choices_[from].push_back(to);
      }
      std::ranges::sort(choices_[from], {}, [&](int to) { return cost[from][to] - arrivals_[to]; });
    }
  }

  // No tour from `start` is cheaper than this.
  double lower_bound_from(int start) const {
    double bound = closings_[start];
    for (int vertex = 0; vertex < std::ssize(cost_); ++vertex) {
      if (vertex != start) bound += arrivals_[vertex];
    }
    return bound;
  }

  void search_from(int start, int steps) {
    steps_ = steps;
    extend(start, lower_bound_from(start));
  }

  const std::vector<int>& best() const { return best_; }

 private:
  // `bound` is the cost so far, plus the least that the rest can cost.
  void extend(int vertex, double bound) {
    if (bound >= best_cost_ || --steps_ < 0) return;
    tour_.push_back(vertex);
    visited_[vertex] = true;
    if (tour_.size() == cost_.size()) {
      const double total = bound + (closing_[vertex][tour_.front()] - closings_[tour_.front()]);
      if (total < best_cost_) {
        best_cost_ = total;
        best_ = tour_;
      }
    } else if (can_close()) {
      for (const int next : choices_[vertex]) {
        if (!visited_[next]) extend(next, bound + (cost_[vertex][next] - arrivals_[next]));
      }
    }
    visited_[vertex] = false;
    tour_.pop_back();
  }

  bool can_close() const {
    for (std::size_t last = 0; last < cost_.size(); ++last) {
      if (!visited_[last] && closing_[last][tour_.front()] < kNoWay) return true;
    }
    return false;
  }

  const Costs& cost_;
  const Costs& closing_;
  const std::vector<double> arrivals_;
  const std::vector<double> closings_;
  std::vector<bool> visited_;
  std::vector<std::vector<int>> choices_;
  std::vector<int> tour_;
  std::vector<int> best_;
  double best_cost_ = kNoWay;
  int steps_ = 0;
};

}  // namespace

std::vector<int> cheapest_tour(const Costs& cost, const Costs& closing, std::vector<int> starts,
                               int steps) {
  constexpr std::size_t kMostStarts = 8;
  TourSearch search(cost, closing);
  std::erase_if(starts, [&](int start) { return search.lower_bound_from(start) == kNoWay; });
  std::ranges::stable_sort(starts, {}, [&](int start) { return search.lower_bound_from(start); });
  if (starts.size() > kMostStarts) starts.resize(kMostStarts);
  for (const int start : starts) search.search_from(start, steps / starts.size());
  return search.best();
}

}  // namespace ringside::topology
