// Like ranks side by side, period by period: from the window's calls, or from the milestones.
#pragma once

#include "analysis/slow/excess.h"
#include "analysis/slow/steps.h"

namespace ringside {

struct Comparison {
  struct Row {
    RankIndex rank = 0;
    // By period, as are the next.
    std::vector<Nanoseconds> excess;
    // The part of it before the host made its calls, less the part after.
    std::vector<Nanoseconds> host_over_gpu;
  };

  std::vector<Nanoseconds> edges;
  std::vector<Row> rows;
  // Its first period follows the job's start-up.
  bool is_from_start = false;
  // Its periods may be parts of steps, and so be late together by chance.
  bool may_be_parts = false;

  std::size_t periods() const { return edges.size() - 1; }
};

// One for each stage.
std::vector<Comparison> compare_window(const Schedule& schedule, const Steps& steps,
                                       const std::vector<Role>& roles,
                                       const std::vector<Excess>& excess);

// For each communicator and stage, one of the whole job and one of its last part. None while the
// window has the whole job.
std::vector<Comparison> compare_milestones(const Schedule& schedule, const Steps& steps,
                                           const std::vector<Role>& roles);

}  // namespace ringside
