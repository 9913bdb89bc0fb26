#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {

Finding explain_stuck(const HangContext& context, const Roots& roots) {
  const auto call_of = [&](const Root* root) -> const BlockingCall& {
    return *context.front_wait(root->ranks[0])->call->member->joining_call;
  };
  // A rank that waits for its own graphs holds up the others that close the communicator.
  const auto with_graphs = std::ranges::find_if(
      roots, [&](const Root* root) { return call_of(root).waits_for_graphs(); });
  const BlockingCall& call = call_of(with_graphs != roots.end() ? *with_graphs : roots[0]);
  const bool for_graphs = call.waits_for_graphs();
  Roots alike;
  std::ranges::copy_if(roots, std::back_inserter(alike), [&](const Root* root) {
    return call_of(root).name == call.name && call_of(root).waits_for_graphs() == for_graphs;
  });

  Finding finding = context.blame_apart(alike);
  const CallReference where = context.front_wait(finding.culprits[0])->reference();
  finding.call = where;
  conclude(context.job, finding,
           for_graphs ? rule("closing-waits-for-graphs") : rule("blocking-call"),
           fmt::format("{} {} stuck in {}{}", introduce(context.job, finding.culprits),
                       inflect(finding.culprits, "is", "are"), locate_call(context.job, where),
                       for_graphs ? ", which waits for graphs that hold its calls" : ""));
  return finding;
}

}  // namespace ringside
