// The Chrome traces that torch.profiler exports, as far as they show communication.
#pragma once

#include "import/input.h"
#include "import/rank_data.h"

namespace ringside::importer {

struct Trace {
  int rank = 0;
  int world_size = 0;
  RankData data;
};

// Throws std::runtime_error with what is wrong.
Trace read_trace(Input& input);

void add_traces(std::vector<Trace> traces, JobData& job);

}  // namespace ringside::importer
