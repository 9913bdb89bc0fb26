// Surveys the node. This calls the GPU driver, so it runs in a HelperTask.
#pragma once

#include "agent/setup/process_survey.h"
#include "base/cpu_list.h"

namespace ringside {

// Uses the topology file and the socket interfaces that this process's settings name.
NodeSurvey survey_node(const LibraryUser& user);

int count_cores(const CpuSet& cpus);

}  // namespace ringside
