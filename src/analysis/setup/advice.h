#pragma once

#include "analysis/finding.h"

namespace ringside {

// What is wrong with how the job is set up, with the remedies. docs/slow.md has the rules.
void advise_on_setup(const Job& job, std::vector<Advice>& advice);

}  // namespace ringside
