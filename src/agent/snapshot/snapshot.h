#pragma once

#include <sys/types.h>

#include "base/files.h"

namespace ringside {

// Looks twice at a job's ranks on this node, and adds a folder with what it sees to the recording.
// `root` is as for find_ranks(). Returns how many ranks there are. Throws std::runtime_error.
std::size_t take_snapshot(pid_t root, const Path& recording);

}  // namespace ringside
