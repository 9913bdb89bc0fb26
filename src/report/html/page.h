#pragma once

#include "report/profile/baseline.h"

namespace ringside {

// A self-contained page, whose size is bounded however large the job.
std::string report_as_html(const Report& report, const RankProfiles& profiles,
                           const std::optional<RunComparison>& comparison,
                           const std::string& title);

}  // namespace ringside
