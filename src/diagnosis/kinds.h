// One function per kind of finding, each in its own file.
#pragma once

#include "diagnosis/wait_graph.h"

namespace ringside {

using Roots = std::vector<const Root*>;

struct Evidence {
  const Job& job;
  const Scene& scene;
  const Endings& endings;
  const WaitGraph& graph;

  // A finding whose culprits are the roots' ranks, with those that wait for them and for how long.
  Finding blame(FindingKind kind, const Roots& roots) const;
  // The same for ranks that have departed, whether or not anybody waits for them.
  Finding blame_departed(FindingKind kind, std::vector<RankIndex> ranks) const;
  // The first of the rank's unfinished calls that is not merely draining, else its first; or null.
  const Wait* front_wait(RankIndex rank) const;
};

// These need no stall.
std::vector<Finding> find_mismatches(const Job& job);
std::optional<Finding> find_errors(const Job& job);
std::optional<Finding> find_dead(const Evidence& evidence);
std::optional<Finding> find_left(const Evidence& evidence);
std::optional<Finding> find_unposted_before_closing(const Evidence& evidence);

// These explain stalled roots, at least one.
Finding explain_absent(const Evidence& evidence, const Roots& roots);
Finding explain_unposted(const Evidence& evidence, const Roots& roots);
Finding explain_gpu_blocked(const Evidence& evidence, const Roots& roots);
Finding explain_deadlock(const Evidence& evidence, const Root& cycle);
std::optional<Finding> find_left_in_cycle(const Evidence& evidence, const Root& cycle);
std::optional<Finding> find_unposted_in_cycle(const Evidence& evidence, const Root& cycle);
std::optional<Finding> find_stalled_links(const Evidence& evidence, const Roots& roots);
std::optional<Finding> find_unformed(const Evidence& evidence, const Roots& roots);
std::optional<Finding> find_exited_without_closing(const Evidence& evidence, const Roots& roots);
Finding explain_stuck(const Evidence& evidence, const Roots& roots);
Finding explain_nothing(const Evidence& evidence, const Roots& roots);

// By communicator: it is forming, all have joined it, and none has failed.
std::vector<bool> find_unhindered_creations(const Job& job);
// Whether the root is in such a creation or other blocking call, which may well be just slow.
bool may_still_return(const Evidence& evidence, const Root& root,
                      const std::vector<bool>& unhindered);

// Rewords a finding whose culprits others wait for in the creation of a communicator.
Finding as_init_if_unjoined(const Evidence& evidence, Finding finding);

// Words a finding whose culprits did not post the partner of `call`, which `member` made.
Finding report_unposted(const Job& job, Finding finding, const CallReference& call,
                        const Member& member);

}  // namespace ringside
