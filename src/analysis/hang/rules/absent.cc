#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/hang/window_locks.h"
#include "analysis/phrases.h"

namespace ringside {

Finding explain_absent(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  Finding finding = context.blame_apart(roots);
  const CallReference call = finding.call.value_or(CallReference());
  const auto say = [&](const Rule* fired, std::string_view verb) {
    conclude(
        job, finding, fired,
        fmt::format("{} {} {}", introduce(job, finding.culprits), verb, locate_call(job, call)));
  };
  const Rank& first = job.ranks[finding.culprits[0]];
  if (first.process->frozen) {
    say(rule("stopped"), "stopped running while others wait in");
  } else if (context.front_wait(finding.culprits[0]) != nullptr) {
    say(rule("group-not-ended"), "never ended the group that holds");
  } else if (const Wait* awaited = roots[0]->awaited_collective;
             awaited != nullptr && awaited->is_for_keys()) {
    conclude(
        job, finding, rule("key-never-set"),
        fmt::format("{} {} in no call, while others wait in {}", introduce(job, finding.culprits),
                    inflect(finding.culprits, "is", "are"), locate_call(job, call)));
  } else if (awaited != nullptr && awaited->call->nonblocking &&
             !context.state.lacks_partner(*awaited)) {
    conclude(job, finding, rule("never-waited"),
             fmt::format("{} started {}, but never waited for it", introduce(job, finding.culprits),
                         locate_call(job, awaited->reference())),
             awaited->call->member->library->name);
  } else {
    const bool one_call = std::ranges::all_of(roots, [&](const Root* root) {
      return root->awaited_collective != nullptr &&
             root->awaited_collective->call->communicator == call.communicator;
    });
    say(rule("never-called"),
        one_call ? "never called" : "never made the calls that others wait in, such as");
    // A source that does not see the host's calls reports a graph's only as the GPU reaches them.
    if (!first.operations.empty() && first.operations.back().replay &&
        first.process->blocking_calls.empty()) {
      finding.next += "; in a graph, a call also stays unseen while earlier GPU work has not ended";
    }
  }
  return finding;
}

Finding explain_held_window(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  const Wait& wait = *roots[0]->awaited_p2p;
  Finding finding = context.blame_apart(roots);
  const std::string who = introduce(job, finding.culprits);
  const std::string where = locate_call(job, wait.reference());
  if (is_passive(wait.call->function) && !find_lock_holders(context.state, wait).empty()) {
    conclude(job, finding, rule("lock-held"),
             fmt::format("{} {} the lock that others wait for in {}", who,
                         inflect(finding.culprits, "holds", "hold"), where));
  } else {
    conclude(job, finding, rule("target-outside"),
             fmt::format("{} {} in no call, while others wait in {}", who,
                         inflect(finding.culprits, "is", "are"), where));
  }
  return finding;
}

Finding explain_presumed(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  Finding finding = context.blame_apart(roots);
  conclude(job, finding, rule("in-no-call"),
           fmt::format("{} {} in no call, while others wait in {}",
                       introduce(job, finding.culprits), inflect(finding.culprits, "is", "are"),
                       locate_call(job, finding.call.value_or(CallReference()))));
  return finding;
}

}  // namespace ringside
