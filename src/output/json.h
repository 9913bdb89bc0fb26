#pragma once

#include <string>

#include "output/verdict.h"

namespace ringside {

// The verdict for programs; docs/output.md lists the keys. `with_processes` adds every rank and
// process.
std::string verdict_as_json(const Verdict& verdict, bool with_processes);

}  // namespace ringside
