// The one way into the model. A source describes each process by itself, on that process's own
// clock, and build_jobs() joins them.
#pragma once

#include <memory>
#include <vector>

#include "model/job.h"

namespace ringside {

struct ProcessBuilder {
  explicit ProcessBuilder(Process described)
      : process(std::make_unique<Process>(std::move(described))) {}

  // Returns its index. A source that numbers memberships itself adds them to the list instead.
  std::uint16_t join(Membership membership);
  // Makes it the next of its series, and gives it the times that its state implies and that it
  // lacks. A source that knows all this adds operations to the list instead.
  void add(std::uint16_t membership, Operation operation);

  // Moves all its times.
  void shift(Nanoseconds by);

  std::unique_ptr<Process> process;
  // By index.
  std::vector<Membership> memberships;
  // As in Rank.
  std::vector<Operation> operations;
  std::vector<Transfer> transfers;
  std::vector<LinkSpeed> links;
};

// Oldest first. A restart, a requeue or another run is a job of its own.
std::vector<Job> build_jobs(std::vector<ProcessBuilder> processes);

}  // namespace ringside
