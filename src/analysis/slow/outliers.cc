#include "analysis/slow/outliers.h"

#include <cmath>
#include <numeric>

namespace ringside {
namespace {

constexpr std::size_t kFewestEvenDelays = 3;
constexpr std::size_t kFewestDelays = 5;
// The accepted probability of blaming any rank of a healthy job.
constexpr double kAcceptedChance = 1e-4;
// A rank whose repeated delays are less of the time than this is not looked at.
constexpr double kLeastShare = 0.002;
constexpr double kClearMajority = 20;
constexpr int kMostTiers = 4;

struct Suspect {
  const Comparison::Row* row = nullptr;
  // Largest first.
  std::vector<Nanoseconds> sorted;
  // The sum of its delays without the two largest and the two smallest, which may be one-offs.
  Nanoseconds score = 0;
};

Suspect make_suspect(const Comparison::Row& row) {
  Suspect suspect{&row, row.lag};
  std::sort(suspect.sorted.rbegin(), suspect.sorted.rend());
  suspect.score = std::accumulate(suspect.sorted.begin() + kFewestEvenDelays - 1,
                                  suspect.sorted.end() - (kFewestEvenDelays - 1), Nanoseconds{0});
  return suspect;
}

// The logarithm of the likelihood of so many hits, at the rate that fits them best.
double fit(double hits, double tries) {
  const auto term = [&](double count) { return count > 0 ? count * std::log(count / tries) : 0; };
  return term(hits) + term(tries - hits);
}

// Chernoff's bound on the logarithm of the chance that so many of all delays fall on one rank.
double log_chance(double own, double others, double ranks) {
  if (own * ranks <= own + others) return 0;
  return own * std::log(1 / ranks) + others * std::log(1 - 1 / ranks) - fit(own, own + others);
}

bool are_evenly_spaced(const std::vector<Nanoseconds>& lag, Nanoseconds least) {
  std::vector<std::size_t> places;
  for (std::size_t period = 0; period < lag.size(); ++period) {
    if (lag[period] >= least) places.push_back(period);
  }
  const std::size_t distance = places[1] - places[0];
  for (std::size_t index = 2; index < places.size(); ++index) {
    if (places[index] - places[index - 1] != distance) return false;
  }
  return distance > 1 && lag.size() - places.back() <= distance;
}

double count_at_least(const std::vector<Nanoseconds>& largest_first, Nanoseconds least) {
  return static_cast<double>(
      std::upper_bound(largest_first.begin(), largest_first.end(), least, std::greater()) -
      largest_first.begin());
}

// The delays of the ranks that a suspect is measured against.
struct Background {
  // Largest first.
  std::vector<Nanoseconds> delays;
  std::size_t ranks = 0;

  double count_from(Nanoseconds least) const { return count_at_least(delays, least); }
};

// The largest size of delay that the suspect has more often than chance explains; 0 if none.
Nanoseconds size_beyond_chance(const Suspect& suspect, const Background& background,
                               const Comparison& comparison) {
  const double limit = std::log(kAcceptedChance / static_cast<double>(comparison.rows.size()));
  for (std::size_t count = kFewestEvenDelays;
       count <= suspect.sorted.size() && suspect.sorted[count - 1] > 0; ++count) {
    const Nanoseconds least = suspect.sorted[count - 1];
    const auto own = static_cast<double>(count);
    const auto peers = static_cast<double>(background.ranks);
    const double others = background.count_from(least / 2);
    if (comparison.may_be_parts) {
      if (count >= kFewestDelays && others / peers * kClearMajority <= own) return least;
      continue;
    }
    const bool is_even = are_evenly_spaced(suspect.row->lag, least / 2);
    const bool stands_out =
        count < kFewestDelays
            ? is_even && others == 0
            : others == 0 || (is_even && others / peers <= own / 4) ||
                  log_chance(own, background.count_from(least), peers + 1) < limit;
    // Count only delays of about this size, since far longer pauses have another cause.
    const double own_alike = own - count_at_least(suspect.sorted, least + least / 2);
    const double others_alike =
        background.count_from(least - least / 4) - background.count_from(2 * least);
    const bool has_own_size =
        others / peers <= own_alike / 3 && others_alike / peers <= own_alike / kFewestDelays - 1;
    if (stands_out || has_own_size) return least;
  }
  return 0;
}

// Half the size of the delays that make up most of the time.
Nanoseconds least_late(const std::vector<Nanoseconds>& sorted, Nanoseconds cap) {
  Nanoseconds left = 0;
  for (const Nanoseconds delay : sorted) left += std::clamp<Nanoseconds>(delay, 0, cap);
  left /= 2;
  auto delay = sorted.begin();
  while ((left -= std::min(*delay, cap)) > 0) ++delay;
  return std::max<Nanoseconds>(std::min(*delay, cap) / 2, 1);
}

// How many periods at the front are clearly before the lateness.
template <class Iterator>
std::size_t count_quiet_periods(Iterator first, Iterator last) {
  constexpr double kClearlyBetterFit = 3;
  const auto periods = static_cast<double>(last - first);
  const auto late = static_cast<double>(std::count(first, last, true));
  double best = fit(late, periods) + kClearlyBetterFit;
  std::size_t quiet = 0;
  double late_before = 0;
  for (std::size_t split = 1; first + split < last; ++split) {
    late_before += first[split - 1] ? 1 : 0;
    const auto before = static_cast<double>(split);
    const double split_fit = fit(late_before, before) + fit(late - late_before, periods - before);
    if (late_before * 8 > late) break;
    if (split_fit > best && 4 * late_before / before < (late - late_before) / (periods - before)) {
      best = split_fit;
      quiet = split;
    }
  }
  return quiet;
}

Outlier describe(const Comparison& comparison, const Suspect& suspect, Nanoseconds proven) {
  const std::vector<Nanoseconds>& lag = suspect.row->lag;
  const Nanoseconds cap = std::min(2 * proven, suspect.sorted[kFewestEvenDelays - 1]);
  const Nanoseconds least = least_late(suspect.sorted, cap);
  Outlier outlier;
  outlier.comparison = &comparison;
  outlier.row = suspect.row;
  std::vector<bool>& is_late = outlier.is_late;
  for (const Nanoseconds delay : lag) is_late.push_back(delay >= least);
  outlier.first = count_quiet_periods(is_late.begin(), is_late.end());
  const auto first = is_late.begin() + static_cast<std::ptrdiff_t>(outlier.first);
  outlier.last =
      lag.size() - count_quiet_periods(is_late.rbegin(), std::make_reverse_iterator(first));
  std::fill(is_late.begin(), first, false);
  std::fill(is_late.begin() + static_cast<std::ptrdiff_t>(outlier.last), is_late.end(), false);

  // If the rank is nearly always late, its other periods were merely lucky, and count too.
  const auto late = static_cast<std::size_t>(std::count(is_late.begin(), is_late.end(), true));
  const bool is_steady = late * 3 >= (outlier.last - outlier.first) * 2;
  outlier.removable.resize(lag.size());
  Nanoseconds host_over_gpu = 0;
  for (std::size_t period = outlier.first; period < outlier.last; ++period) {
    if (!is_steady && !is_late[period]) continue;
    outlier.removable[period] = std::clamp(lag[period], -cap, cap);
    host_over_gpu += std::clamp(suspect.row->host_over_gpu[period], -cap, cap);
  }
  outlier.is_on_host = host_over_gpu >= 0;
  return outlier;
}

bool is_warming_up(const Outlier& outlier) {
  return outlier.comparison->is_from_start && outlier.last * 3 <= outlier.comparison->periods();
}

}  // namespace

Nanoseconds Outlier::duration() const {
  return std::max<Nanoseconds>(
      comparison->edges.back() - (goes_on() ? since() : comparison->edges.front()), 1);
}

Nanoseconds Outlier::total() const {
  return std::accumulate(removable.begin(), removable.end(), Nanoseconds{0});
}

// Ranks that are about as late as each other, such as those of one node, make a tier. Each is
// measured against the ranks below its tier, which must be at least half of all.
std::vector<Outlier> find_outliers(const Comparison& comparison) {
  if (comparison.periods() < kFewestPeriods) return {};
  std::vector<Suspect> suspects;
  suspects.reserve(comparison.rows.size());
  for (const Comparison::Row& row : comparison.rows) suspects.push_back(make_suspect(row));
  std::stable_sort(suspects.begin(), suspects.end(), [](const Suspect& left, const Suspect& right) {
    return left.score > right.score;
  });
  const auto least_score = static_cast<Nanoseconds>(
      kLeastShare * static_cast<double>(comparison.edges.back() - comparison.edges.front()));
  const auto half = suspects.begin() + std::ssize(suspects) / 2;

  std::vector<Outlier> outliers;
  auto tier = suspects.begin();
  for (int tiers = 0; tiers < kMostTiers && tier != half && tier->score > least_score; ++tiers) {
    const auto below = std::find_if(
        tier, half, [top = tier->score](const Suspect& each) { return each.score < top / 2; });
    Background background{{}, static_cast<std::size_t>(suspects.end() - below)};
    for (auto other = below; other != suspects.end(); ++other) {
      std::copy_if(other->sorted.begin(), other->sorted.end(),
                   std::back_inserter(background.delays),
                   [](Nanoseconds delay) { return delay > 0; });
    }
    std::sort(background.delays.rbegin(), background.delays.rend());
    for (; tier != below; ++tier) {
      const Nanoseconds proven = size_beyond_chance(*tier, background, comparison);
      if (proven == 0) continue;
      Outlier outlier = describe(comparison, *tier, proven);
      if (outlier.total() > 0 && !is_warming_up(outlier)) outliers.push_back(std::move(outlier));
    }
  }
  return outliers;
}

}  // namespace ringside
