// Rings that have not reached their recording: those of running jobs, and those that killed agents
// have left behind.
#pragma once

#include "storage/recording.h"

namespace ringside {

// Reads the recording and its rings on this machine, and changes nothing. Throws NewerFormat, or
// std::runtime_error if there is no data and no folder is skipped.
Recording read_with_rings(const Path& directory, const ReadOptions& options = {});

// Saves into the recording, and removes, its rings on this machine whose agent and processes are
// gone.
void recover_rings(const Path& recording);

// Does the same for all of this user's rings on this machine. Those that cannot be saved stay,
// within limits of age, number and size.
void sweep_stale_rings();

// Whether this machine has data for a recording at this path that could not be written there.
bool is_only_in_rings(const Path& recording);

}  // namespace ringside
