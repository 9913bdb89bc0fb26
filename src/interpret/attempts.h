#pragma once

#include <unordered_map>
#include <vector>

#include "model/job.h"
#include "storage/recording.h"

namespace ringside {

// Everything in a recording.
struct Attempts {
  // Oldest first.
  std::vector<Job> jobs;
  // Without what has gone into the jobs.
  std::vector<Folder> folders;
  // What is left of each process's tables in them, by its id.
  std::unordered_map<std::uint64_t, const ProcessLog*> logs;

  // The ranks that `ringside snapshot` has looked at.
  std::vector<Process> snapshots;

  std::vector<OtherProcess> process_trees() const;
  // One for each folder.
  std::vector<const CausalRun*> causal_runs() const;
};

Attempts build_attempts(Recording recording);

}  // namespace ringside
