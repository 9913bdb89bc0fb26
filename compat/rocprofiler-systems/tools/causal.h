// rocprof-sys-causal: it runs the command under `ringside run --causal`, once for each combination
// of its flags' values, and then writes the files.
#pragma once

#include "settings.h"

namespace ringside::rocprofsys {

int launch_causal(const Words& arguments);

// One run, for rocprof-sys-run with USE_CAUSAL.
int run_causal(const Settings& settings, const Words& command);

}  // namespace ringside::rocprofsys
