// ROCPROFSYS_RANK_FILTER_OUTPUT and ROCPROFSYS_RANK_FILTER_LOGS. Every rank is recorded regardless,
// since a verdict needs them all.
#pragma once

#include "settings.h"

namespace ringside::rocprofsys {

// Throws if one is no list of ranks, and warns of ranks that the job lacks.
void check_rank_filters(const Settings& settings);

// True also if the rank is not known, or the filter has none of the job's ranks.
bool passes_rank_filter(const Settings& settings, const std::string& name);

}  // namespace ringside::rocprofsys
