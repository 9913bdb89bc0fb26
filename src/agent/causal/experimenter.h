#pragma once

#include <functional>

#include "abi/causal.h"
#include "agent/causal/places.h"
#include "launch/settings.h"

namespace ringside {

// Runs causal experiments, one after another. They come in pairs on one place, with and without a
// speedup, so that a change in the program's pace or the machine's load affects both alike.
class Experimenter {
 public:
  // `save` changes the recording's tables.
  using Save = std::function<void(const std::function<void(CausalRun&)>&)>;

  // Throws if the memory cannot be shared.
  Experimenter(const RunSettings& settings, const Path& ring_directory, Save save);

  CausalPlaces& places() { return places_; }
  void add_sample(std::uint32_t place);
  // Call this often, after the samples up to `now`.
  void advance(Nanoseconds now);
  void end_with_job(Nanoseconds now);

 private:
  struct Reading {
    std::uint64_t visits = 0;
    // In virtual time.
    Nanoseconds last_visit = 0;
  };

  struct WatchedPoint {
    Reading latest;
    // At the first visit that the running experiment has seen.
    std::optional<Reading> first;
    Nanoseconds last_change = 0;
    Nanoseconds longest_gap = 0;

    // It has been visited more than once, and is likely to be again.
    bool is_live(Nanoseconds now) const {
      return longest_gap > 0 && now - last_change < 2 * longest_gap + 100 * kMillisecond;
    }
  };

  struct Running {
    causal::Experiment experiment{};
    Nanoseconds began = 0;
    Nanoseconds delay_before = 0;
  };

  void read_points(Nanoseconds now);
  bool has_enough_visits(Nanoseconds now) const;
  std::optional<causal::Experiment> choose();
  void begin(causal::Experiment experiment, Nanoseconds now);
  void finish(Nanoseconds now);
  void advance_whole_run(Nanoseconds now);
  std::uint64_t random_below(std::uint64_t bound);

  const RunSettings& settings_;
  Save save_;
  std::unique_ptr<causal::Control, void (*)(causal::Control*)> control_;
  CausalPlaces places_;
  std::array<WatchedPoint, std::tuple_size_v<decltype(causal::Control::points)>> points_;
  std::optional<Running> running_;
  std::optional<causal::Experiment> second_of_pair_;
  // By place, since the latest experiment began.
  std::map<std::uint32_t, std::uint64_t> samples_;
  // By place: its next speedup's number.
  std::map<std::uint32_t, std::size_t> turns_;
  CausalStatus status_;
  std::uint32_t experiments_ = 0;
  std::uint32_t results_ = 0;
  std::uint64_t random_state_;
};

}  // namespace ringside
