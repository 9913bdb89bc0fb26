#pragma once

#include "analysis/causal.h"
#include "analysis/setup/prediction.h"
#include "analysis/verdict.h"
#include "model/profile/function_totals.h"
#include "model/profile/replay.h"
#include "model/profile/summary.h"
#include "model/profile/traffic.h"
#include "report/profile/call_groups.h"

namespace ringside {

// Where a job's time went.
struct Report {
  // diagnose_speed() must have run on the verdict.
  Report(Verdict its_verdict, const Selection& selection, Grouping grouping);

  // The length of the selected time.
  Nanoseconds duration() const;
  // The clock that sampled running threads, or "none".
  const char* sample_clock() const;
  const TimeBreakdown& breakdown() const { return verdict.diagnosis.breakdown; }
  // `AllReduce of 25 MiB on "dp" (8 ranks)`
  std::string describe(const CallGroup& group) const;

  // These are of the whole attempt, whatever ranks and times were chosen.
  Verdict verdict;
  Families families;
  // Absent without a job.
  std::optional<JobSetup> setup;
  Predict predict;
  std::vector<CallGroup> call_groups;

  Summary summary;
  Timeline timeline;
  std::vector<FunctionTotal> calls;
  std::vector<Bandwidth> bandwidths;
  std::vector<Traffic> traffic;
  // Of all attempts. The report's maker sets it.
  CausalProfile causal;
};

// Unless `has_all` is set, leaves out what has under 1% of the time, and the tails of long tables.
std::string report_as_text(const Report& report, bool has_all);

}  // namespace ringside
