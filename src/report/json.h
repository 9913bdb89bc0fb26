#pragma once

#include <string>

#include "analysis/verdict.h"

namespace ringside {

// docs/output.md lists the keys. Given `processes`, it also lists those, every rank and every node.
std::string verdict_as_json(const Verdict& verdict,
                            const std::vector<OtherProcess>* processes = nullptr);

}  // namespace ringside
