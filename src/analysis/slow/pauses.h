#pragma once

#include "analysis/finding.h"

namespace ringside {

// Names the pauses that make the late ranks of `findings` late. Pauses that cost much but strike
// a different rank each time become a finding of their own.
void explain_by_pauses(const Job& job, std::vector<Finding>& findings);

}  // namespace ringside
