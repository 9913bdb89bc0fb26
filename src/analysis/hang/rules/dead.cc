#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/text.h"

namespace ringside {

std::optional<Finding> find_dead(const HangContext& context) {
  const Job& job = context.job;
  std::vector<RankIndex> dead = context.endings.first_failures();
  std::erase_if(dead, [&](RankIndex rank) { return job.ranks[rank].process->ended == 0; });
  if (dead.empty()) return std::nullopt;

  Finding finding = context.blame_departed(dead);
  const Process& first = *job.ranks[dead[0]].process;
  const BlockingCall* error = first.last_error();
  const bool ended_job = error != nullptr && error->action == ApiAction::kEndJob;
  const int status = ended_job ? kUnknownStatus : first.wait_status;
  const std::string fate = ended_job             ? "called " + error->name
                           : first.out_of_memory ? "ran out of host memory"
                                                 : describe_wait_status(status);
  const std::string when =
      finding.call ? fmt::format("while others needed {} for {}", inflect(dead, "it", "them"),
                                 locate_call(job, *finding.call))
                   : "before the rest of the job";
  const Rule* fired = status == 0 ? rule("exited-first") : rule("failed-first");
  if (status > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    fired = rule("killed-first");
  }
  if (first.out_of_memory) fired = rule("out-of-memory");
  conclude(job, finding, fired,
           fmt::format("{} {} {}", introduce(job, dead), dead.size() == 1 ? fate : "ended", when));
  return finding;
}

// A library may make closing a barrier, which then misses those that have exited.
std::optional<Finding> find_exited_without_closing(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  // By communicator and node: the members that exited with it open.
  std::map<std::pair<CommunicatorIndex, std::string_view>, std::vector<RankIndex>> exited_at;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks) && !roots.empty(); ++rank) {
    if (!context.endings.has_exited(rank)) continue;
    for (const Member* member : job.ranks[rank].memberships) {
      if (member->closed == 0) exited_at[{member->communicator, member->node()}].push_back(rank);
    }
  }
  Roots closing;
  std::vector<RankIndex> exited;
  for (const Root* root : roots) {
    const Member& member = *context.front_wait(root->ranks[0])->call->member;
    const Member* parent = job.communicators[member.communicator].parent;
    if (parent == nullptr || member.joining_call->awaits != BlockingCall::Awaits::kNodeBarrier) {
      continue;
    }
    const std::vector<RankIndex>& peers = exited_at[{parent->communicator, member.node()}];
    if (!peers.empty()) closing.push_back(root);
    exited.insert(exited.end(), peers.begin(), peers.end());
  }
  if (exited.empty()) return std::nullopt;

  Finding finding = context.blame(closing);
  const CallReference call = context.front_wait(finding.culprits[0])->reference();
  finding.call = call;
  sort_unique(exited);
  finding.culprits = std::move(exited);
  conclude(job, finding, rule("exited-without-closing"),
           fmt::format("{} exited with status 0 while others needed {} for {}",
                       introduce(job, finding.culprits), inflect(finding.culprits, "it", "them"),
                       locate_call(job, call)));
  return finding;
}

}  // namespace ringside
