#pragma once

#include <string>

#include "analysis/verdict.h"

namespace ringside {

// The verdict for a terminal.
std::string verdict_as_text(const Verdict& verdict);

// The verdict's first line, not counting the one about attempts.
std::string headline_of(const Verdict& verdict);

// Labels and texts. An empty label continues the row above, and a text that begins with two spaces
// is a line of a stack.
using EvidenceRows = std::vector<std::pair<std::string, std::string>>;
EvidenceRows describe_finding(const Job& job, const Finding& finding);
// The finding must have a `slowness`.
EvidenceRows describe_slowness(const Job& job, const Finding& finding);
std::string describe_no_finding(const Verdict& verdict);

// The rule and the basis of each finding, a table of every rank, and one of all processes.
std::string details_as_text(const Verdict& verdict, std::span<const OtherProcess> processes);

}  // namespace ringside
