// One function per kind of slowness. Each proposes findings, and says what time a fix would take
// out of the schedule. Only those that would save enough are reported.
#pragma once

#include <future>

#include "analysis/finding.h"
#include "analysis/slow/comparison.h"

namespace ringside {

struct Timing {
  explicit Timing(const Job& its_job);
  // The roles are found on another thread while the schedule is built.
  Timing(const Job& its_job, std::future<std::vector<Role>> found_roles);

  const Job& job;
  Schedule schedule;
  std::vector<Role> roles;
  Steps steps;
  std::vector<Lag> lag;
  std::vector<Comparison> recent;
  std::vector<Comparison> whole;
};

struct Candidate {
  // Has its `slowness`, apart from the gain.
  Finding finding;
  std::vector<Saving> savings;
  // The gain is the replay's saved time divided by this. 0 if the finding already has its gain.
  Nanoseconds duration = 0;
  // If the lateness is no fault, the reason.
  std::string excuse;
};

std::vector<Candidate> find_late_ranks(const Timing& timing);
std::vector<Candidate> find_slow_links(const Timing& timing);

}  // namespace ringside
