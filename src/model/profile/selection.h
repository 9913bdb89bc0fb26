#pragma once

#include "model/attempts.h"

namespace ringside {

// The part of a recording that a timeline shows. It points into the attempts.
struct Selection {
  struct Source {
    const Folder* folder = nullptr;
    // What to add to its agent's times.
    Nanoseconds shift = 0;
    std::vector<const Rank*> ranks;
  };

  // Null if nothing communicated.
  const Job* job = nullptr;
  // From 1.
  int attempt = 1;
  int attempts = 1;
  std::vector<Source> sources;
  // Nothing of these could be read, so they may belong to any attempt.
  std::vector<const Folder*> unreadable;
  // The other agents' folders were left out on purpose.
  bool is_of_one_agent = false;
  // The timeline's start, since the epoch.
  Nanoseconds origin = 0;
  Nanoseconds from = 0;
  Nanoseconds to = kNever;
  // Closed intervals. None means all processes, with a rank or not.
  std::vector<std::pair<int, int>> ranks;

  bool has_rank(std::optional<int> rank) const;
  // Those of the chosen ranks whose data is not in the recording.
  std::vector<int> missing_ranks() const;
};

// The job's agents, and others that ran beside them.
Selection select_job(const Attempts& attempts, const Job& job);

// For a recording in which nothing communicated. A run is a new attempt if its host, and rank if it
// has one, had ended an earlier run. 0 means the latest. Throws if there is no such attempt.
Selection select_run(const Attempts& attempts, int attempt);

}  // namespace ringside
