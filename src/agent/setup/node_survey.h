// A look at the node. It calls the GPUs' driver, so it is work for an Errand.
#pragma once

#include "agent/setup/process_survey.h"
#include "base/cpu_list.h"

namespace ringside {

// With the topology file and the socket interfaces that this process's settings name.
NodeSurvey survey_node(const LibraryUser& user);

int count_cores(const CpuSet& cpus);

}  // namespace ringside
