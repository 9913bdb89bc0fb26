// Joins the stages, from a recording to a verdict.
#pragma once

#include "analysis/verdict.h"
#include "interpret/attempts.h"

namespace ringside {

// First saves what killed agents have left behind on this machine. Throws without a recording.
Attempts recover_and_read(const Path& recording, const ReadOptions& options = {});

// Looks only for hangs and faults.
Verdict make_verdict(const Attempts& attempts, const Job* job);
// If there is no hang or fault, also looks for why the job is slow.
Verdict make_full_verdict(const Attempts& attempts, const Job* job);

// For the attempt with this number or, given 0, the latest with a hang or fault, or else the
// latest. Throws if there is no such attempt.
Verdict choose_verdict(const Attempts& attempts, int attempt_number);

}  // namespace ringside
