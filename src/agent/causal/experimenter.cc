#include "agent/causal/experimenter.h"

#include <algorithm>

#include "abi/shared_memory.h"
#include "base/hash.h"
#include "base/machine.h"

namespace ringside {
namespace {

constexpr Nanoseconds kShortestExperiment = 250 * kMillisecond;
constexpr Nanoseconds kLongestExperiment = 20 * kSecond;
constexpr std::uint64_t kFewestVisits = 4;
// The results are part of the agent's state, whose size must not grow with the job's length.
constexpr std::uint32_t kMostResults = 20'000;

}  // namespace

Experimenter::Experimenter(const RunSettings& settings, const Path& ring_directory, Save save)
    : settings_(settings),
      save_(std::move(save)),
      control_(causal::map_control((ring_directory / causal::kControlName).c_str()),
               [](causal::Control* control) { munmap(control, sizeof *control); }),
      places_(settings.causal),
      random_state_(random_id()) {
  if (control_ == nullptr) throw_errno("cannot write to " + ring_directory.string());
}

std::uint64_t Experimenter::random_below(std::uint64_t bound) {
  return scramble(++random_state_) % bound;
}

void Experimenter::add_sample(std::uint32_t place) {
  if (place != 0) ++samples_[place];
}

void Experimenter::read_points(Nanoseconds now) {
  for (std::size_t index = 0; index < points_.size(); ++index) {
    const causal::ProgressPoint& point = control_->points[index];
    WatchedPoint& watched = points_[index];
    const std::uint64_t visits = shared::load(point.visits);
    if (shared::load(point.is_named) == 0 || visits == watched.latest.visits) continue;
    const Nanoseconds stamp = shared::load(point.last_visit);
    watched.latest = {visits, stamp != 0 ? stamp : now - shared::load(control_->delay)};
    if (!watched.first) watched.first = watched.latest;
    if (watched.last_change != 0) {
      watched.longest_gap = std::max(watched.longest_gap, now - watched.last_change);
    }
    watched.last_change = now;
  }
}

bool Experimenter::has_enough_visits(Nanoseconds now) const {
  return std::ranges::all_of(points_, [&](const WatchedPoint& point) {
    return !point.is_live(now) ||
           (point.first && point.latest.visits - point.first->visits >= kFewestVisits);
  });
}

// A place is chosen as often as it runs.
std::optional<causal::Experiment> Experimenter::choose() {
  if (second_of_pair_) return std::exchange(second_of_pair_, std::nullopt);
  std::uint64_t seen = 0;
  std::uint32_t place = 0;
  for (const auto& [each, count] : samples_) {
    seen += count;
    if (random_below(seen) < count) place = each;
  }
  if (place == 0) return std::nullopt;
  const std::vector<std::uint32_t>& speedups = settings_.causal.speedups;
  std::size_t& turn = turns_.try_emplace(place, random_below(speedups.size())).first->second;
  const causal::Experiment faster{place, speedups[turn++ % speedups.size()]};
  if (settings_.causal.is_whole_run) return faster;
  const causal::Experiment baseline{place, 0};
  const bool baseline_is_first = random_below(2) == 0;
  second_of_pair_ = baseline_is_first ? faster : baseline;
  return baseline_is_first ? baseline : faster;
}

void Experimenter::begin(causal::Experiment experiment, Nanoseconds now) {
  running_ = {experiment, now, shared::load(control_->delay)};
  shared::store(control_->experiment, experiment);
  for (WatchedPoint& point : points_) point.first.reset();
  samples_.clear();
}

void Experimenter::finish(Nanoseconds now) {
  const auto [experiment, began, delay_before] = *std::exchange(running_, std::nullopt);
  shared::store(control_->experiment, {});
  const Nanoseconds delay = shared::load(control_->delay);
  shared::store(control_->forgiven, delay);
  const auto own = samples_.find(experiment.place);
  const CausalResult common{.experiment = ++experiments_,
                            .place = experiment.place,
                            .speedup_percent = experiment.speedup_percent,
                            .duration = now - began - (delay - delay_before),
                            .samples = own != samples_.end() ? own->second : 0,
                            .point = ""};
  std::vector<CausalResult> results;
  const auto add = [&](std::string_view point, std::uint64_t visits, Nanoseconds span) {
    if (visits == 0 || span <= 0) return;
    CausalResult& result = results.emplace_back(common);
    result.serial = ++results_;
    result.point = point;
    result.visits = visits;
    result.span = span;
  };
  if (settings_.causal.is_whole_run) add(kWholeRun, 1, common.duration);
  for (std::size_t index = 0; index < points_.size(); ++index) {
    const WatchedPoint& point = points_[index];
    if (!point.first) continue;
    add(text_of(control_->points[index].name), point.latest.visits - point.first->visits,
        point.latest.last_visit - point.first->last_visit);
  }
  if (results.empty()) return;
  if (experiment.speedup_percent == 0) {
    for (const auto& [place, count] : samples_) places_[place].baseline_samples += count;
  }
  save_([&, place = experiment.place](CausalRun& run) {
    run.places.put(places_[place]);
    for (CausalPlace& each : run.places) each = places_[each.id];
    for (CausalResult& result : results) run.results.put(std::move(result));
  });
}

void Experimenter::advance_whole_run(Nanoseconds now) {
  if (running_ || experiments_ > 0 || !settings_.windows.contain(now)) return;
  if (const auto experiment = choose()) begin(*experiment, settings_.windows.start);
}

void Experimenter::advance(Nanoseconds now) {
  shared::store(control_->expires, monotonic_now() + 2 * kSecond);
  if (!settings_.causal.is_whole_run) read_points(now);
  const bool has_progress =
      std::ranges::any_of(points_, [&](const WatchedPoint& point) { return point.is_live(now); });
  const CausalStatus status{
      1, status_.has_places != 0 || !samples_.empty(),
      status_.has_progress != 0 || has_progress || settings_.causal.is_whole_run};
  if (std::exchange(status_, status) != status) save_([&](CausalRun& run) { run.status = status; });
  if (settings_.causal.is_whole_run) return advance_whole_run(now);
  if (running_) {
    const Nanoseconds length = now - running_->began;
    if (length < (has_enough_visits(now) ? kShortestExperiment : kLongestExperiment)) return;
    finish(now);
  }
  // A pair is completed even if its window has closed.
  if (!has_progress || results_ >= kMostResults ||
      !(second_of_pair_ || settings_.windows.contain(now))) {
    return samples_.clear();
  }
  if (const auto experiment = choose()) begin(*experiment, now);
}

void Experimenter::end_with_job(Nanoseconds now) {
  if (running_ && (settings_.causal.is_whole_run || now - running_->began >= kShortestExperiment)) {
    finish(now);
  }
}

}  // namespace ringside
