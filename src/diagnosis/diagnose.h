#pragma once

#include "diagnosis/finding.h"

namespace ringside {

// Why the job is hung, if it is. The result points into `job`. docs/diagnosis.md has the rules.
Diagnosis diagnose(const Job& job);

}  // namespace ringside
