// The evidence of a slow job, in words that every output shares.
#pragma once

#include <string>
#include <vector>

#include "analysis/finding.h"

namespace ringside {

struct EvidenceRow {
  // Empty where it continues the row above.
  std::string label;
  std::string text;
};

// Of a finding that has a slowness.
std::vector<EvidenceRow> describe_slowness(const Job& job, const Finding& finding);

}  // namespace ringside
