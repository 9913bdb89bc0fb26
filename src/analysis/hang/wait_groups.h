// The wait-for graph of a hang, small enough to read however many ranks there are.
#pragma once

#include "analysis/hang/rules/rules.h"

namespace ringside {

// Nearest to the causes first. None unless somebody waits in one of the findings.
std::vector<WaitGroup> group_waits(const HangContext& context,
                                   const std::vector<Finding>& findings);

}  // namespace ringside
