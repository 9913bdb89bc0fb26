#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"
#include "support/text.h"

namespace ringside {
namespace {

std::string next_step(const IdentityRecord& identity, int status) {
  if (status >= 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    return fmt::format("look for the out-of-memory killer in the kernel log of {}", identity.host);
  }
  if (status == 0) return kLookForEarlierEnd;
  return fmt::format(
      "read the last output of pid {} on {}; the other ranks' errors are consequences",
      identity.pid, identity.host);
}

}  // namespace

std::optional<Finding> find_dead(const Evidence& evidence) {
  const Job& job = evidence.job;
  std::vector<RankIndex> dead;
  for (const RankIndex rank : evidence.endings.first_to_go()) {
    if (job.ranks[rank].process->log.status.ended != 0) dead.push_back(rank);
  }
  if (dead.empty()) return std::nullopt;

  Finding finding = evidence.blame_departed(FindingKind::kDead, dead);
  const ProcessLog& first = job.ranks[dead[0]].process->log;
  const ApiRecord* error = last_error_of(*job.ranks[dead[0]].process);
  const bool aborted = error != nullptr && error->action == ApiAction::kEndJob;
  const std::string fate =
      aborted ? "called MPI_Abort" : describe_wait_status(first.status.wait_status);
  finding.summary = fmt::format("{} {}", introduce(job, dead), dead.size() == 1 ? fate : "ended");
  finding.summary += finding.call
                         ? fmt::format(" while others needed {} for {}",
                                       inflect(dead, "it", "them"), locate_call(job, *finding.call))
                         : " before the rest of the job";
  finding.next = next_step(first.identity, aborted ? kUnknownStatus : first.status.wait_status);
  return finding;
}

}  // namespace ringside
