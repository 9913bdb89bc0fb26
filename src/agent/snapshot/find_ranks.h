// Finds the ranks of a job that Ringside did not start.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace ringside {

struct FoundRank {
  pid_t pid = 0;
  // The variables that may go into a recording, as in Process::environment.
  std::string environment;
  // No launcher has numbered it, so its rank comes from the order of the pids.
  bool is_guessed = false;
};

// Among `root` and its descendants or, given 0, all of this user's processes. Throws
// std::runtime_error if there are none, or if they are of several jobs.
std::vector<FoundRank> find_ranks(pid_t root);

}  // namespace ringside
