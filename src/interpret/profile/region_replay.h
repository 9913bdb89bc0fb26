#pragma once

#include "interpret/profile/replay.h"

namespace ringside {

// One thread's regions, cut to the chosen time. Times must not go backwards.
class RegionReplay {
 public:
  RegionReplay(Timeline& timeline, const TimelineThread& thread)
      : timeline_(timeline), thread_(thread) {}

  void begin(std::string_view name, Category category, Nanoseconds time);
  // `above` is how many open regions began after the one that is meant.
  void end(std::size_t above, Nanoseconds time, Ending ending);
  void annotate(std::size_t above, Annotation annotation);
  void end_all(Nanoseconds time, Ending ending);

 private:
  enum class Phase : std::uint8_t { kBefore, kWithin, kAfter };

  void advance(Nanoseconds time);

  Timeline& timeline_;
  const TimelineThread& thread_;
  std::vector<TimelineRegion> open_;
  Phase phase_ = Phase::kBefore;
  Nanoseconds now_ = 0;
};

}  // namespace ringside
