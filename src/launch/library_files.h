// The configuration files of NCCL and RCCL, by the rules of their src/misc/param.cc.
#pragma once

#include <string>

#include "base/files.h"

namespace ringside {

// Returns the settings in the form of IdentityRecord::environment. The libraries take names and
// values as they stand, with any spaces and quotes, and the first line for a name counts.
std::string read_library_file(const Path& path);

}  // namespace ringside
