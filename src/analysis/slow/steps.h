// Finds the job's training steps. Delays within one step are not independent, so a step is the unit
// in which lateness must repeat.
#pragma once

#include "analysis/slow/schedule.h"

namespace ringside {

// Fewer periods prove nothing.
inline constexpr std::size_t kFewestPeriods = 5;

struct Steps {
  // Period n runs from edges[n] to edges[n + 1]. Start-up is left out. Empty with too few tasks.
  std::vector<Nanoseconds> edges;
  // The periods follow a call that recurs evenly; otherwise they are arbitrary equal parts.
  bool are_steps = false;
  // A rarer call recurs too, but was passed over since it looks like a checkpoint's or a log's.
  bool has_rarer_call = false;
  // A call recurs in the job but hardly in the schedule, so a true step may outlast the schedule.
  bool may_outlast_schedule = false;
  // How often the rarest recurring call was made in the whole job; 0 if none recurs.
  std::uint64_t in_job = 0;
};

Steps find_steps(const Schedule& schedule);

// The period that has this time, if one has.
std::optional<std::size_t> period_of(const std::vector<Nanoseconds>& edges, Nanoseconds time);

}  // namespace ringside
