// Peer ranks side by side, period by period, from the listed operations or from the milestones.
#pragma once

#include "analysis/slow/lag.h"
#include "analysis/slow/steps.h"

namespace ringside {

struct Comparison {
  struct Row {
    RankIndex rank = 0;
    // Both are by period. The second is the host's part of the lag minus the GPU's part.
    std::vector<Nanoseconds> lag;
    std::vector<Nanoseconds> host_over_gpu;
  };

  std::vector<Nanoseconds> edges;
  std::vector<Row> rows;
  // The first period directly follows the job's start-up.
  bool is_from_start = false;
  // Periods may be parts of one step, so a single delay can make several of them late.
  bool may_be_parts = false;

  std::size_t periods() const { return edges.size() - 1; }
};

// One comparison for each pipeline stage.
std::vector<Comparison> compare_recent(const Schedule& schedule, const Steps& steps,
                                       const std::vector<Role>& roles, const std::vector<Lag>& lag);

// For each communicator and stage, one comparison of the whole job and one of its last part. None
// if the schedule covers the whole job.
std::vector<Comparison> compare_milestones(const Schedule& schedule, const Steps& steps,
                                           const std::vector<Role>& roles);

}  // namespace ringside
