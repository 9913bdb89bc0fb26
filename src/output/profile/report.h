#pragma once

#include "model/profile/call_totals.h"
#include "model/profile/summary.h"
#include "model/profile/traffic.h"

namespace ringside {

// Where a job's time went.
struct Report {
  Report(const Selection& selection, Grouping grouping);

  // Of the part that was chosen.
  Nanoseconds duration() const;
  // What interrupted running threads, or "none".
  const char* sample_clock() const;

  Summary summary;
  Timeline timeline;
  std::vector<CallTotal> calls;
  std::vector<Bandwidth> bandwidths;
  std::vector<Traffic> traffic;
};

// Unless it is to have all, it leaves out what has less than 1% of the time, and long tables'
// tails.
std::string report_as_text(const Report& report, bool has_all);
std::string report_as_json(const Report& report);

}  // namespace ringside
