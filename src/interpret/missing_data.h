#pragma once

#include "interpret/attempts.h"

namespace ringside {

// What the recording's files lack, such that the attempt may have hung unseen, as a sentence; or
// "". `job` is null if nothing in the recording communicated.
std::string describe_missing_files(const Attempts& attempts, const Job* job);
std::string describe_cut_state(const Folder& folder);

// What could not be read or written, as a few sentences.
std::vector<std::string> list_folder_problems(const Attempts& attempts);

}  // namespace ringside
