#pragma once

#include "agent/settings.h"

namespace ringside {

// The plugin that was installed or built with this program. Throws if it is missing.
Path find_plugin();

// Sets this process's environment so that the libraries of a job started from it load the plugin.
void set_job_environment(const RunSettings& settings, const Path& plugin,
                         const Path& ring_directory);

}  // namespace ringside
