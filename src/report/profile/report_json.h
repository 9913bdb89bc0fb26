// The parts of the report's JSON that its page has too.
#pragma once

#include "report/json_values.h"
#include "report/profile/baseline.h"

namespace ringside {

// Null if nothing was measured.
Json pace_summary_as_json(const Report& report);
Json cost_as_json(const RecordingCost& cost);
Json comparison_as_json(const RunComparison& comparison);

// docs/output.md lists the keys.
std::string report_as_json(const Report& report, const std::optional<RunComparison>& comparison);

}  // namespace ringside
