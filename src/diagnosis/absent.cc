#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {

Finding explain_absent(const Evidence& evidence, const Roots& roots) {
  const Job& job = evidence.job;
  Finding finding = evidence.blame(FindingKind::kAbsent, roots);
  std::erase_if(finding.waiting, [&](RankIndex rank) {
    return std::binary_search(finding.culprits.begin(), finding.culprits.end(), rank);
  });
  const CallReference call = finding.call.value_or(CallReference());
  const std::string who = introduce(job, finding.culprits);
  const RankIndex first = finding.culprits[0];

  if (job.ranks[first].process->log.status.frozen != 0) {
    finding.summary =
        fmt::format("{} stopped running while others wait in {}", who, locate_call(job, call));
    finding.next =
        "look for a debugger, a SIGSTOP or a frozen cgroup; SIGCONT resumes a stopped process";
  } else if (evidence.front_wait(first) != nullptr) {
    finding.summary =
        fmt::format("{} never ended the group that holds {}", who, locate_call(job, call));
    finding.next = "look for a path from ncclGroupStart that does not reach ncclGroupEnd";
  } else {
    const bool one_call = std::all_of(roots.begin(), roots.end(), [&](const Root* root) {
      return root->awaited_collective != nullptr &&
             root->awaited_collective->call->seat.communicator == call.communicator;
    });
    finding.summary = one_call
                          ? fmt::format("{} never called {}", who, locate_call(job, call))
                          : fmt::format("{} never made the calls that others wait in, such as {}",
                                        who, locate_call(job, call));
    finding.next =
        fmt::format("look for a branch that only {} {}, or for what holds {} up",
                    list_ranks(job, finding.culprits), inflect(finding.culprits, "takes", "take"),
                    inflect(finding.culprits, "it", "them"));
    // Without the hooks, the library reports a graph's calls only as the GPU reaches them.
    const Rank& rank = job.ranks[first];
    if (!rank.calls.empty() && rank.calls.back().record->replay != 0 &&
        rank.process->log.api_calls.empty()) {
      finding.next += "; in a graph, a call also stays unseen while earlier GPU work has not ended";
    }
  }
  return finding;
}

}  // namespace ringside
