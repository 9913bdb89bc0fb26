#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {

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
