// The data of the page's figures; the script of the same name in page/ draws each. Null means that
// the recording has none.
#pragma once

#include <cmath>

#include "report/profile/report_json.h"

namespace ringside {

// Figures have at most this many rows or columns. Beyond that, neighbours share one.
inline constexpr std::size_t kMostBins = 128;

// Divides `count` items into runs of equal width, of which the last may be shorter.
struct Bins {
  explicit Bins(std::size_t its_count, std::size_t most = kMostBins)
      : count(its_count), width(std::bit_ceil((count + most - 1) / most)) {}

  std::size_t size() const { return (count + width - 1) / width; }
  std::size_t begin(std::size_t bin) const { return bin * width; }
  std::size_t end(std::size_t bin) const { return std::min(begin(bin + 1), count); }

  std::size_t count;
  std::size_t width;
};

// The indexes of the `most` highest scores, the highest first.
template <class Score>
std::vector<std::size_t> highest(const std::vector<Score>& scores, std::size_t most) {
  std::vector<std::size_t> order(scores.size());
  for (std::size_t index = 0; index < order.size(); ++index) order[index] = index;
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) { return scores[index]; });
  order.resize(std::min(order.size(), most));
  return order;
}

struct BlamedLink {
  RankIndex sender = 0;
  RankIndex receiver = 0;
  std::string trouble;
};

// What the findings blame, for all figures to mark.
struct Blame {
  explicit Blame(const Verdict& verdict);

  bool has(std::optional<int> rank) const { return rank && culprits.contains(*rank); }

  // World ranks.
  std::set<int> culprits;
  // Only the first few.
  std::vector<BlamedLink> links;
};

Json waits_figure(const Verdict& verdict);
Json lateness_figure(const Report& report, const Blame& blame);
Json calls_figure(const Report& report);
Json bandwidth_figure(const Report& report);
Json traffic_figure(const Report& report, const Blame& blame);
Json overlap_figure(const Report& report, const RankProfiles& profiles, const Blame& blame);
Json flames_figure(const RankProfiles& profiles, const Blame& blame);
Json topology_figure(const Report& report, const Blame& blame);

}  // namespace ringside
