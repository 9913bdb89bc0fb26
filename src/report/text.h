#pragma once

#include <string>

#include "analysis/verdict.h"

namespace ringside {

// The verdict for a terminal.
std::string verdict_as_text(const Verdict& verdict);

// Its first line, apart from that on attempts.
std::string headline_of(const Verdict& verdict);

// Its parts, for other layouts. A row whose text begins with two spaces is a line of a stack.
struct FindingText {
  using Rows = std::vector<std::pair<std::string, std::string>>;
  std::string heading;
  Rows rows;
};
FindingText describe_finding(const Job& job, const Finding& finding);
std::string describe_no_finding(const Verdict& verdict);

// The rule and the basis of each finding, a table of every rank, and one of all processes.
std::string details_as_text(const Verdict& verdict, std::span<const OtherProcess> processes);

}  // namespace ringside
