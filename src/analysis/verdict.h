#pragma once

#include <string>

#include "analysis/finding.h"

namespace ringside {

// The diagnosis of one attempt, which it points into.
struct Verdict {
  // Null if nothing communicated.
  const Job* job = nullptr;
  // From 1; 0 without a job.
  int attempt = 0;
  int attempts = 0;
  // Its notes include what could not be read or written.
  Diagnosis diagnosis{};
  // If there is no hang or fault: what the data lacks to rule one out. Otherwise "".
  std::string missing_data{};

  bool cannot_tell() const { return diagnosis.findings.empty() && !missing_data.empty(); }
};

// Whose data the job lacks, such that it may have hung unseen, as a sentence; or "".
std::string describe_missing_ranks(const Job& job);

}  // namespace ringside
