// Rings that have not reached their recording: those of running jobs, and those that killed agents
// have left behind.
#pragma once

#include "storage/recording.h"

namespace ringside {

// The recording, with what its rings on this machine add. It changes nothing. Throws NewerFormat
// or, unless an agent asks and skips its own folder, std::runtime_error if there is no data.
Recording read_with_rings(const Path& directory, const ReadOptions& options = {});

// Saves into the recording, and removes, its rings on this machine whose agent and processes are
// gone.
void recover_rings(const Path& recording);

// Does the same for all of this user's rings on this machine. Those that cannot be saved stay,
// within limits of age, number and size.
void sweep_stale_rings();

}  // namespace ringside
