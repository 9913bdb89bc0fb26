// Joins the stages, from a recording to a verdict.
#pragma once

#include "analysis/verdict.h"
#include "interpret/attempts.h"

namespace ringside {

// First saves what killed agents have left of the recording on this machine. Throws if there is
// none.
Attempts recover_and_read(const Path& recording, const ReadOptions& options = {});

// Of hangs and faults alone.
Verdict make_verdict(const Attempts& attempts, const Job* job);
// The same, and why the job is slow if it has no such finding.
Verdict make_full_verdict(const Attempts& attempts, const Job* job);

// For the attempt with this number or, given 0, the latest with a hang or fault, or else the
// latest. Throws if there is no such attempt.
Verdict choose_verdict(const Attempts& attempts, int attempt_number);

}  // namespace ringside
