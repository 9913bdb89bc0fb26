#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {
namespace {

// Up to this release a process that exits lets go of a communicator. In 2.32, closing it is a
// barrier of the node's ranks.
constexpr int kLastWithoutClosingBarrier = 23099;

// The members on a closing rank's node that exited with the communicator open.
std::vector<RankIndex> find_exited_peers(const Evidence& evidence, const Wait& wait) {
  const Job& job = evidence.job;
  const Member& closing = *wait.call->seat.member;
  const IdentityRecord& identity = closing.process->log.identity;
  const Seat* parent = job.parent_of(job.communicators[wait.call->seat.communicator]);
  std::vector<RankIndex> exited;
  if (parent == nullptr || !closing.blocking_call()->waits_for_node() ||
      identity.library_version <= kLastWithoutClosingBarrier) {
    return exited;
  }
  for (const Member& member : job.communicators[parent->communicator].members) {
    const std::optional<RankEnding>& ending = evidence.endings.of(member.rank);
    if (ending && ending->manner == RankEnding::Manner::kExited && member.record->closed == 0 &&
        member.node() == closing.node()) {
      exited.push_back(member.rank);
    }
  }
  return exited;
}

}  // namespace

std::optional<Finding> find_exited_without_closing(const Evidence& evidence, const Roots& roots) {
  Roots closing;
  std::vector<RankIndex> exited;
  for (const Root* root : roots) {
    const Wait& wait = *evidence.front_wait(root->ranks[0]);
    const std::vector<RankIndex> peers = find_exited_peers(evidence, wait);
    if (!peers.empty()) closing.push_back(root);
    exited.insert(exited.end(), peers.begin(), peers.end());
  }
  if (exited.empty()) return std::nullopt;

  Finding finding = evidence.blame(FindingKind::kDead, closing);
  finding.call = evidence.front_wait(finding.culprits[0])->reference();
  sort_unique(exited);
  finding.culprits = std::move(exited);
  finding.summary = fmt::format("{} exited with status 0 while others needed {} for {}",
                                introduce(evidence.job, finding.culprits),
                                inflect(finding.culprits, "it", "them"),
                                locate_call(evidence.job, *finding.call));
  finding.next =
      "destroy the communicator on every rank (in PyTorch: destroy_process_group); this release of "
      "NCCL waits there for all ranks of the node";
  return finding;
}

Finding explain_stuck(const Evidence& evidence, const Roots& roots) {
  const auto call_of = [&](const Root* root) -> const ApiRecord& {
    return *evidence.front_wait(root->ranks[0])->call->seat.member->blocking_call();
  };
  // A rank that waits for its own graphs holds up the others that close the communicator.
  const auto with_graphs = std::ranges::find_if(
      roots, [&](const Root* root) { return call_of(root).waits_for_graphs(); });
  const ApiRecord& call = call_of(with_graphs != roots.end() ? *with_graphs : roots[0]);
  Roots alike;
  std::ranges::copy_if(roots, std::back_inserter(alike), [&](const Root* root) {
    return call_of(root).name == call.name &&
           call_of(root).waits_for_graphs() == call.waits_for_graphs();
  });

  Finding finding = evidence.blame(FindingKind::kStuck, alike);
  std::erase_if(finding.waiting,
                [&](RankIndex rank) { return std::ranges::binary_search(finding.culprits, rank); });
  const CallReference where = evidence.front_wait(finding.culprits[0])->reference();
  finding.call = where;
  finding.summary =
      fmt::format("{} {} stuck in {}", introduce(evidence.job, finding.culprits),
                  inflect(finding.culprits, "is", "are"), locate_call(evidence.job, where));
  if (call.waits_for_graphs()) {
    finding.summary += ", which waits for graphs that hold its calls";
    finding.next =
        "destroy every graph that captured calls of this communicator first (in PyTorch: del the "
        "CUDAGraph, or call its reset)";
  } else {
    finding.next =
        "look for other work on the GPU that does not end, or a lock that another thread holds; "
        "no rank is known to be missing from this call";
  }
  return finding;
}

}  // namespace ringside
