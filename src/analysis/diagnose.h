#pragma once

#include "analysis/finding.h"

namespace ringside {

// Why the job is hung, if it is. The result points into `job`. docs/diagnosis.md has the rules.
Diagnosis diagnose(const Job& job);

// Breaks down the job's time and, if there is no finding yet, adds why it is slow.
void diagnose_speed(const Job& job, Diagnosis& diagnosis);

}  // namespace ringside
