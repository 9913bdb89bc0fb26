#pragma once

#include "launch/settings.h"

namespace ringside {

struct ProbeLibraries {
  Path plugin;
  Path host;
  Path hooks;
};

// The parent of this program's directory.
Path install_prefix();

// The path of a file in the installation's lib directory. Throws if it is missing.
Path find_library(const char* name);

// Finds the libraries that were installed or built with this program. Throws if one is missing.
ProbeLibraries find_probe_libraries();

void set_job_environment(const RunSettings& settings, const ProbeLibraries& libraries,
                         const Path& ring_directory);

}  // namespace ringside
