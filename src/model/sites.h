// Where the program made a call.
#pragma once

#include <string>
#include <vector>

#include "model/process.h"

namespace ringside {

struct Site {
  const Process* process = nullptr;
  std::uint16_t id = 0;

  // Innermost first; none if the place is not known.
  std::vector<const SiteFrame*> frames() const;
  // `step (train.py:12)`: the innermost frame outside of Python's library and installed packages.
  // Or "".
  std::string describe() const;
};

}  // namespace ringside
