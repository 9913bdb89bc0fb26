#pragma once

#include <map>

#include "base/clock.h"

namespace ringside {

// When the program paused and resumed its recording.
struct PauseHistory {
  // True at a pause, and false at a resumption.
  std::map<Nanoseconds, bool> changes;

  bool was_paused(Nanoseconds time) const {
    const auto after = changes.upper_bound(time);
    return after != changes.begin() && std::prev(after)->second;
  }
};

}  // namespace ringside
