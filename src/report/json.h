#pragma once

#include <string>

#include "analysis/verdict.h"

namespace ringside {

// The verdict for programs; docs/output.md lists the keys. With `processes` it has those, and every
// rank.
std::string verdict_as_json(const Verdict& verdict,
                            const std::vector<OtherProcess>* processes = nullptr);

}  // namespace ringside
