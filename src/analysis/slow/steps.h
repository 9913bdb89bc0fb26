// Finds the job's rhythm. Delays within one step hang together, so a step is the unit in which
// lateness must repeat.
#pragma once

#include "analysis/slow/schedule.h"

namespace ringside {

// Fewer periods prove nothing.
inline constexpr std::size_t kFewestPeriods = 5;

struct Steps {
  // Of the schedule, without its start-up: period n runs from edges[n] to edges[n + 1]. None if it
  // has too few stops.
  std::vector<Nanoseconds> edges;
  // The periods are those of a call that recurs evenly; else they are cut at will.
  bool are_steps = false;
  // That is the rarest such call, unless the rarer ones look like those of a checkpoint or a log.
  bool has_rarer_call = false;
  // A call recurs in the job but hardly in the window, so the true steps may be that long.
  bool may_outlast_window = false;
  // How often the rarest recurring call was made in the whole job; 0 if none recurs.
  std::uint64_t in_job = 0;
};

Steps find_steps(const Schedule& schedule);

// The period that has this time, if one has.
std::optional<std::size_t> period_of(const std::vector<Nanoseconds>& edges, Nanoseconds time);

}  // namespace ringside
