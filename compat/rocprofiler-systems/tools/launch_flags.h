// The flags of rocprof-sys-run and rocprof-sys-sample. Each accepts those of both.
#pragma once

#include "command_line.h"

namespace ringside::rocprofsys {

// An empty topic gives all. Throws if it is unknown.
std::string launch_help(std::string_view topic);

// Returns the pattern of --launcher, or "".
std::string apply_launch_flags(std::vector<Flag> flags, Settings& settings);

}  // namespace ringside::rocprofsys
