// The outputs of causal profiling.
#pragma once

#include "analysis/causal.h"
#include "report/json_values.h"
#include "report/profile/brief.h"

namespace ringside {

// A ranking for each progress point.
void write_causal(const CausalProfile& profile, TextTables& text);

// Null if no experiments were asked for.
Json causal_as_json(const CausalProfile& profile);

// The experiments, in the format of Coz's profiles.
std::string causal_as_coz(const std::vector<const CausalRun*>& runs);

}  // namespace ringside
