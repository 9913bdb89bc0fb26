// The rules for hangs and faults, with a file for each kind of finding. analysis/kinds.h has their
// advice.
#pragma once

#include "analysis/hang/wait_graph.h"

namespace ringside {

using Roots = std::vector<const Root*>;

struct HangContext {
  const Job& job;
  const JobState& state;
  const Endings& endings;
  const WaitGraph& graph;

  // A finding whose culprits are the roots' ranks, with those that wait for them and for how long.
  Finding blame(const Roots& roots) const;
  // The same, but its culprits do not count as waiting.
  Finding blame_apart(const Roots& roots) const;
  // The same for ranks that have departed, whether or not anybody waits for them.
  Finding blame_departed(std::vector<RankIndex> ranks) const;
  // The first of the rank's unfinished calls that is not merely draining, else its first; or null.
  const Wait* front_wait(RankIndex rank) const;
};

// These rules apply whether or not the job has stalled.
std::vector<Finding> find_mismatches(const Job& job);
std::optional<Finding> find_different_splits(const Job& job, CommunicatorIndex communicator);
std::optional<Finding> find_different_types(const Job& job);
std::optional<Finding> find_errors(const Job& job);
std::optional<Finding> find_standstill(const HangContext& context);
std::optional<Finding> find_odd_places(const HangContext& context);
std::optional<Finding> find_dead(const HangContext& context);
std::optional<Finding> find_left(const HangContext& context);
std::optional<Finding> find_unposted_before_closing(const HangContext& context);

// These rules explain stalled roots, of which they are given at least one.
Finding explain_absent(const HangContext& context, const Roots& roots);
Finding explain_held_window(const HangContext& context, const Roots& roots);
Finding explain_presumed(const HangContext& context, const Roots& roots);
Finding explain_lingering(const HangContext& context, const Roots& roots);
std::optional<Finding> find_errors_in_flight(const HangContext& context, const Roots& roots);
std::optional<Finding> find_keys_that_nobody_sets(const HangContext& context, const Root& cycle);
std::optional<Finding> find_cycle_through_unknown_call(const HangContext& context,
                                                       const Roots& roots);
Finding explain_unposted(const HangContext& context, const Roots& roots);
// A message to or from the rank itself whose partner it has not posted; or null.
const Wait* find_wait_for_self(const HangContext& context, RankIndex rank);
Finding explain_wait_for_self(const HangContext& context, const Roots& roots);
Finding explain_gpu_blocked(const HangContext& context, const Roots& roots);
Finding explain_deadlock(const HangContext& context, const Root& cycle);
std::optional<Finding> find_left_in_cycle(const HangContext& context, const Root& cycle);
std::optional<Finding> find_unposted_in_cycle(const HangContext& context, const Root& cycle);
std::optional<Finding> find_stalled_links(const HangContext& context, const Roots& roots);
std::optional<Finding> find_unformed(const HangContext& context, const Roots& roots);
std::optional<Finding> find_exited_without_closing(const HangContext& context, const Roots& roots);
Finding explain_stuck(const HangContext& context, const Roots& roots);
Finding explain_nothing(const HangContext& context, const Roots& roots);

// By communicator: it is a rendezvous, all have joined it, and none has failed.
std::vector<bool> find_unhindered_creations(const Job& job);
// Whether the root is in such a creation or other blocking call, or connects to its peers, which
// may well be just slow.
bool may_still_return(const HangContext& context, const Root& root,
                      const std::vector<bool>& unhindered);

// Rewords a finding whose culprits others wait for in the creation of a communicator.
Finding as_init_if_unjoined(const HangContext& context, Finding finding);

// Rewords a finding whose culprits closed their communicators only on their way out after an
// exception, as mpi4py does.
std::optional<Finding> as_error_if_raised(const Job& job, std::optional<Finding> departure);

// Words a finding whose culprits did not post the partner of `call`, which `member` made.
Finding report_unposted(const Job& job, Finding finding, const CallReference& call,
                        const Member& member);

// Says what the finding's rule fired on.
void add_basis(const HangContext& context, Finding& finding);

// Adds what limits the verdict as notes, and what the user could set up better as advice.
void add_remarks(const HangContext& context, Diagnosis& diagnosis);

// Nearest to the causes first. None unless somebody waits in one of the findings.
std::vector<WaitGroup> group_waits(const HangContext& context,
                                   const std::vector<Finding>& findings);

}  // namespace ringside
