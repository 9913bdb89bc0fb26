#include "analysis/causal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/files.h"

namespace ringside {
namespace {

// The time between visits, as several experiments have measured it.
class VisitPeriod {
 public:
  void add(const CausalResult& result) {
    visits_.push_back(static_cast<double>(result.visits));
    spans_.push_back(static_cast<double>(result.span));
  }
  std::size_t experiments() const { return spans_.size(); }
  double mean() const { return sum(spans_) / sum(visits_); }

  // The variance of that ratio, as a share of its square.
  std::optional<double> relative_variance() const {
    if (experiments() < 2) return std::nullopt;
    const double period = mean();
    double squares = 0;
    for (std::size_t index = 0; index < experiments(); ++index) {
      squares += std::pow(spans_[index] - period * visits_[index], 2);
    }
    const auto count = static_cast<double>(experiments());
    return squares * count / (count - 1) / std::pow(sum(spans_), 2);
  }

 private:
  static double sum(const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  }

  std::vector<double> visits_;
  std::vector<double> spans_;
};

struct SampleRate {
  double samples = 0;
  double time = 0;
};

struct PlaceEvidence {
  CausalPlace place;
  // In the baselines of all places, and in its own.
  SampleRate overall;
  SampleRate while_chosen;
  // By progress point and speedup.
  std::map<std::string, std::map<std::uint32_t, VisitPeriod>> periods;

  // A place is chosen while it runs, so its gain holds only for that share of the program's time.
  double share_of_run() const {
    // The rates of a place that runs throughout still differ a little, by chance.
    constexpr double kNearlyAll = 0.8;
    if (overall.time <= 0 || while_chosen.samples <= 0 || while_chosen.time <= 0) return 1;
    const double share =
        overall.samples / overall.time / (while_chosen.samples / while_chosen.time);
    return share < kNearlyAll ? share : 1;
  }
};

struct CausalEvidence {
  // By function, or else by file and line.
  std::map<std::pair<std::string, int>, PlaceEvidence> places;
  // A whole run without a speedup is the baseline of every place.
  VisitPeriod whole_run;

  PlaceEvidence& of(const CausalPlace& place) {
    PlaceEvidence& evidence = places[{place.line != 0 ? place.file : place.function, place.line}];
    evidence.place = place;
    return evidence;
  }

  void add(const CausalRun& run) {
    std::set<std::uint32_t> baselines;
    double baseline_time = 0;
    for (const CausalResult& result : run.results) {
      const CausalPlace* place = run.places.find(result.place);
      if (place == nullptr || result.visits == 0 || result.span <= 0) continue;
      PlaceEvidence& evidence = of(*place);
      evidence.periods[result.point][result.speedup_percent].add(result);
      if (result.speedup_percent != 0 || !baselines.insert(result.experiment).second) continue;
      if (result.point == kWholeRun) whole_run.add(result);
      baseline_time += static_cast<double>(result.duration);
      evidence.while_chosen.samples += static_cast<double>(result.samples);
      evidence.while_chosen.time += static_cast<double>(result.duration);
    }
    for (const CausalPlace& place : run.places) {
      of(place).overall.samples += static_cast<double>(place.baseline_samples);
      of(place).overall.time += baseline_time;
    }
  }
};

PlaceGains compare_periods(const CausalPlace& place, const VisitPeriod& baseline,
                           const std::map<std::uint32_t, VisitPeriod>& periods, double share) {
  PlaceGains result{place, {}, 0, baseline.experiments()};
  double squares = 0;
  for (const auto& [speedup, period] : periods) {
    if (speedup == 0) continue;
    const double ratio = period.mean() / baseline.mean();
    PredictedGain& gain = result.gains.emplace_back(
        PredictedGain{speedup, share * (1 - ratio), std::nullopt, period.experiments()});
    const auto own = period.relative_variance();
    const auto usual = baseline.relative_variance();
    if (own && usual) gain.error = share * ratio * std::sqrt(*own + *usual);
    const double weight = static_cast<double>(gain.experiments) * speedup / 100;
    result.slope += weight * gain.gain;
    squares += weight * speedup / 100;
    result.experiments += gain.experiments;
  }
  if (squares > 0) result.slope /= squares;
  return result;
}

std::string explain_no_gains(const std::vector<const CausalRun*>& runs) {
  const auto any_has = [&](std::uint8_t CausalStatus::*field) {
    return std::ranges::any_of(runs, [&](const CausalRun* run) { return run->status.*field != 0; });
  };
  if (!any_has(&CausalStatus::is_on)) return "";
  if (!any_has(&CausalStatus::has_places)) {
    return "no sample was in the scope; functions need symbols, lines need -g, and libraries "
           "--causal-only module:NAME";
  }
  if (!any_has(&CausalStatus::has_progress)) {
    return "no progress point was visited again and again; call ringside_mark in the main loop, or "
           "use --whole-run";
  }
  return "no place has been tried both with and without a speedup; run for longer, or again into "
         "the same recording";
}

}  // namespace

CausalProfile predict_gains(const std::vector<const CausalRun*>& runs) {
  CausalEvidence all;
  for (const CausalRun* run : runs) all.add(*run);
  std::map<std::string, std::vector<PlaceGains>> by_point;
  for (const auto& [key, evidence] : all.places) {
    for (const auto& [point, periods] : evidence.periods) {
      const bool is_whole = point == kWholeRun;
      if (is_whole ? all.whole_run.experiments() == 0 : !periods.contains(0)) continue;
      PlaceGains gains = compare_periods(evidence.place, is_whole ? all.whole_run : periods.at(0),
                                         periods, is_whole ? 1 : evidence.share_of_run());
      if (!gains.gains.empty()) by_point[point].push_back(std::move(gains));
    }
  }
  CausalProfile profile;
  for (auto& [point, places] : by_point) {
    std::ranges::stable_sort(places, std::greater(), &PlaceGains::slope);
    profile.points.push_back({point, std::move(places)});
  }
  if (profile.points.empty()) profile.problem = explain_no_gains(runs);
  return profile;
}

std::string name_of(const CausalPlace& place) {
  return place.line != 0 ? fmt::format("{}:{}", Path(place.file).filename().string(), place.line)
                         : place.function;
}

}  // namespace ringside
