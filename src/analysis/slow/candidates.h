// One function per kind of slowness. Each proposes findings, and says what a fix would take out of
// the schedule; only those that would then save enough are reported.
#pragma once

#include "analysis/finding.h"
#include "analysis/slow/comparison.h"

namespace ringside {

struct Timing {
  explicit Timing(const Job& its_job);

  const Job& job;
  Schedule schedule;
  std::vector<Role> roles;
  Steps steps;
  std::vector<Excess> excess;
  std::vector<Comparison> recent;
  std::vector<Comparison> whole;
};

struct Candidate {
  // With its slowness, apart from the gain.
  Finding finding;
  std::vector<Relief> reliefs;
  // What the time saved in the replay is a share of. 0 if there is nothing to replay, and the
  // finding has its gain already.
  Nanoseconds duration = 0;
  // Why it is no fault, if it is none.
  std::string excuse;
};

std::vector<Candidate> find_late_ranks(const Timing& timing);
std::vector<Candidate> find_slow_links(const Timing& timing);

}  // namespace ringside
