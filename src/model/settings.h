// The settings that a process's library goes by, wherever it has them from.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/process.h"

namespace ringside {

// It points into its process.
struct LibrarySetting {
  std::string_view name;
  std::string_view value;
  // Such as "/etc/nccl.conf"; empty for a variable.
  std::string_view file;
};

// Those of NCCL and RCCL, by name.
std::vector<LibrarySetting> library_settings_of(const Process& process);

// Otherwise it may have further settings from a file.
bool knows_all_settings(const Process& process);

}  // namespace ringside
