#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/text.h"

namespace ringside {
namespace {

bool is_creation(const std::optional<CallReference>& call) {
  return call && call->arguments.function == Function::kCreation;
}

// Members with no process in the recording.
std::vector<int> unseen_members(const Communicator& communicator) {
  return communicator.is_rendezvous() ? communicator.missing_members() : std::vector<int>();
}

bool has_failed_in(const Communicator& rendezvous, const Member& member) {
  const BlockingCall* error = member.process->last_error();
  return error != nullptr && error->action == ApiAction::kCreate &&
         error->rendezvous == rendezvous.id;
}

// A library may connect its ranks only in the first call that needs it, which all have made.
bool is_connecting(const HangContext& context, const Wait& wait) {
  const CommunicatorIndex communicator = wait.call->communicator;
  return wait.state == State::kCalled && wait.call->evidence == Evidence::kInLibrary &&
         (!wait.is_point_to_point() || wait.peer >= 0) && !wait.call->member->process->frozen &&
         !context.state.has_unknown_members(communicator) && !context.state.lacks_partner(wait);
}

// Also notes the culprits of which there is no data.
std::string describe_absence(const Job& job, const CallReference& call, Finding& finding) {
  const Communicator& communicator = job.communicators[call.communicator];
  const std::vector<int> unseen = unseen_members(communicator);
  if (job.is_world(communicator)) finding.unseen_culprits = unseen;
  const std::vector<int> numbers = finding.culprit_numbers(job);
  std::string who = finding.unseen_culprits.empty() && !numbers.empty()
                        ? introduce(job, finding.culprits)
                        : describe_ranks(numbers);
  if (numbers.empty()) {
    who = fmt::format("the {} numbered as {}", unseen.size() == 1 ? "member" : "members",
                      describe_ranks(unseen));
  }
  return fmt::format("{} never joined {}", who, locate_call(job, call));
}

}  // namespace

std::vector<bool> find_unhindered_creations(const Job& job) {
  std::vector<bool> unhindered;
  unhindered.reserve(job.communicators.size());
  for (const Communicator& communicator : job.communicators) {
    const auto has_failed = [&](const Member& member) {
      return has_failed_in(communicator, member);
    };
    unhindered.push_back(communicator.is_rendezvous() && communicator.missing_members().empty() &&
                         std::ranges::none_of(communicator.members, has_failed));
  }
  return unhindered;
}

bool may_still_return(const HangContext& context, const Root& root,
                      const std::vector<bool>& unhindered) {
  // The library shows no progress meanwhile, and takes from seconds to minutes.
  constexpr Nanoseconds kSlowestCreation = 60 * kSecond;
  const Wait* wait = context.front_wait(root.ranks[0]);
  if (root.ranks.size() > 1 || wait == nullptr ||
      !(unhindered[wait->call->communicator] || is_connecting(context, *wait))) {
    return false;
  }
  const Nanoseconds stall_after = wait->call->member->process->stall_after;
  if (wait->is_management()) {
    const bool is_awaited = root.awaited_collective != nullptr || root.awaited_p2p != nullptr;
    return !is_awaited && !wait->call->member->joining_call->waits_for_graphs() &&
           root.quiet < (stall_after != 0 ? stall_after : kSlowestCreation);
  }
  return root.quiet <
         std::max(kSlowestCreation, context.job.running ? kUnusualFactor * stall_after : 0);
}

Finding as_init_if_unjoined(const HangContext& context, Finding finding) {
  if (!is_creation(finding.call) ||
      (finding.kind != FindingKind::kAbsent && finding.kind != FindingKind::kDead)) {
    return finding;
  }
  const CallReference call = finding.call.value_or(CallReference());
  const Job& job = context.job;
  const bool is_dead = finding.kind == FindingKind::kDead;
  // A rank that dies after using a communicator is `dead`, even if the next call is a creation.
  const Communicator& created = job.communicators[call.communicator];
  if (is_dead && (!created.is_rendezvous() || created.parent != nullptr)) {
    return finding;
  }
  const std::vector<Operation>& calls = job.ranks[finding.culprits[0]].operations;
  const auto joins = [&](const Operation& made) {
    return made.function == Function::kCreation && made.communicator == call.communicator &&
           made.sequence == call.sequence;
  };
  if (std::ranges::any_of(calls, joins)) return finding;
  std::string summary = describe_absence(job, call, finding);
  if (is_dead) summary += fmt::format(": {} ended first", inflect(finding.culprits, "it", "they"));
  const std::string why_it_died = finding.next;
  conclude(job, finding, is_dead ? rule("ended-before-joining") : rule("never-joined"), summary,
           why_it_died);
  return finding;
}

std::optional<Finding> find_unformed(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  std::optional<CallReference> creation;
  Roots waiting;
  // These roots are in other creations, whose missing members are unknown.
  Roots beside;
  for (const Root* root : roots) {
    const Wait* wait = context.front_wait(root->ranks[0]);
    if (wait == nullptr || !is_creation(wait->reference())) continue;
    if (!creation) creation = wait->reference();
    if (creation->communicator == wait->call->communicator) {
      waiting.push_back(root);
    } else if (job.communicator_of(*wait->call).awaits_unknown_ranks()) {
      beside.push_back(root);
    }
  }
  if (!creation) return std::nullopt;
  const Communicator& communicator = job.communicators[creation->communicator];
  const bool all_joined = unseen_members(communicator).empty();
  if (all_joined && context.state.has_unknown_members(creation->communicator)) return std::nullopt;

  if (!all_joined) waiting.insert(waiting.end(), beside.begin(), beside.end());
  Finding finding = context.blame(waiting);
  finding.suspects = std::exchange(finding.culprits, {});
  finding.call = creation;
  if (!all_joined) {
    const std::string absence = describe_absence(job, *creation, finding);
    if (!beside.empty() && finding.unseen_culprits.empty()) {
      conclude(job, finding, rule("separate-creations"),
               introduce(job, finding.suspects) +
                   " create different communicators, which nobody else joins");
    } else {
      conclude(job, finding, rule("unknown-never-joined"), absence);
    }
    return finding;
  }
  for (const Member& member : communicator.members) {
    if (has_failed_in(communicator, member)) finding.culprits.push_back(member.rank);
  }
  sort_unique(finding.culprits);
  const std::string where = locate_call(job, *creation);
  if (finding.culprits.empty()) {
    conclude(job, finding, rule("creation-does-not-end"),
             where + " does not end, although every rank has joined it");
  } else {
    conclude(
        job, finding, rule("creation-failed"),
        fmt::format("{} dropped out of {} with an error", introduce(job, finding.culprits), where));
  }
  return finding;
}

}  // namespace ringside
