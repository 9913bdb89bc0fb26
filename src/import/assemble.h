#pragma once

#include "import/rank_data.h"

namespace ringside::importer {

// Gives the ranks' groups their members, and their calls the times that the files leave out.
// Sentences on what does not fit together are added to the job's notes.
std::vector<ProcessBuilder> assemble(JobData& job);

}  // namespace ringside::importer
