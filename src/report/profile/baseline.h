// What changed between two runs. docs/output.md has the rules.
#pragma once

#include "model/profile/rank_profiles.h"
#include "report/profile/report.h"

namespace ringside {

struct ComparedRun {
  const Report& report;
  const RankProfiles& profiles;
};

struct TimeChange {
  // "waiting", "moving", "calls", "region", "running", "blocked", "kernel" or "copy".
  std::string kind;
  std::string name;
  // Seconds; absent in a run that does not have it.
  std::optional<double> before;
  std::optional<double> after;
  // What `before` and `after` measure: "a call", "a step", "a visit" or "a rank".
  std::string per;
  // The time that the change adds, as a share of this run's; negative if it saves time.
  double share = 0;
};

struct SetupChange {
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> after;
};

// Points into both reports, which must outlive it.
struct RunComparison {
  // The baseline's path.
  std::string recording;
  // One sentence on the step, or on the runs' lengths without one.
  std::string summary;
  // 0 if the calls do not repeat.
  Nanoseconds step_before = 0;
  Nanoseconds step_after = 0;
  // The biggest first.
  std::vector<TimeChange> changes;
  std::vector<SetupChange> setup;
  std::vector<const Finding*> new_findings;
  std::vector<const Finding*> gone_findings;
  // What could not be compared, as sentences.
  std::vector<std::string> notes;
};

RunComparison compare_runs(const ComparedRun& before, const ComparedRun& after,
                           std::string recording);

// Library, settings, machines and the library's choices.
std::vector<SetupChange> compare_setups(const Report& before, const Report& after);

// The same calls in both runs. One of a pair is null if only the other run makes them.
using CallPair = std::pair<const CallGroup*, const CallGroup*>;
std::vector<CallPair> match_calls(const Report& before, const Report& after);

std::string comparison_as_text(const RunComparison& comparison, bool has_all);

}  // namespace ringside
