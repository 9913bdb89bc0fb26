// What the user has named for a verdict.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace ringside {

struct Inputs {
  std::vector<Path> recordings;
  // Other tools' files.
  std::vector<Path> files;
};

// Searches folders. A path in which there is nothing is taken for a recording, whose reader then
// says what is wrong. Throws std::runtime_error.
Inputs find_inputs(const std::vector<std::string>& paths);

}  // namespace ringside
