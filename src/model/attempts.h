#pragma once

#include "format/recording.h"
#include "model/job.h"

namespace ringside {

// Everything in a recording.
struct Attempts {
  // Oldest first. A restart, a requeue, or another run into the same directory is a new attempt.
  std::vector<Job> jobs;
  // The agents' own tables, without their processes.
  std::vector<Folder> folders;
};

Attempts build_attempts(Recording recording);

}  // namespace ringside
