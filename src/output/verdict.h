#pragma once

#include "diagnosis/finding.h"
#include "model/attempts.h"

namespace ringside {

// The diagnosis of one attempt of a recording, which it points into.
struct Verdict {
  const Attempts* attempts = nullptr;
  // Null if nothing in the recording communicated.
  const Job* job = nullptr;
  // Its notes include what could not be read or written.
  Diagnosis diagnosis;
  // If there is no hang or fault: what the recording lacks to rule one out. Otherwise "".
  std::string missing_data{};

  bool cannot_tell() const { return diagnosis.findings.empty() && !missing_data.empty(); }

  // From 1; 0 without a job.
  int attempt_number() const {
    return job != nullptr ? static_cast<int>(job - attempts->jobs.data()) + 1 : 0;
  }
};

// Of hangs and faults alone.
Verdict make_verdict(const Attempts& attempts, const Job* job);

// If it has no finding, adds why the job is slow.
Verdict with_speed(Verdict verdict);

// For the attempt with this number or, given 0, the latest with a hang or fault, or else the
// latest. Throws if there is no such attempt.
Verdict choose_verdict(const Attempts& attempts, int attempt_number);

inline constexpr std::size_t kMostFeaturedCulprits = 3;

// The ranks whose state and stack a finding is shown with.
std::vector<RankIndex> featured_ranks(const Job& job, const Finding& finding);

// Whether the rank's stacks were taken during the finding's stall.
bool has_stacks_for(const Rank& rank, const Finding& finding);

// The frames, innermost first, that say best where a rank is: those of the thread that communicates
// or of the main thread, in Python if it has them, and without the C library's start-up.
std::vector<const FrameRecord*> telling_frames(const Rank& rank);

}  // namespace ringside
