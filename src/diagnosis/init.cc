#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"
#include "support/text.h"

namespace ringside {
namespace {

bool is_creation(const std::optional<CallReference>& call) {
  return call && call->arguments.function == Function::kCreation;
}

// Members with no process in the recording.
std::vector<int> unseen_members(const Communicator& communicator) {
  return communicator.witness() == Witness::kForming ? communicator.missing_members()
                                                     : std::vector<int>();
}

bool has_failed_in(const Communicator& forming, const Member& member) {
  const ApiRecord* error = last_error_of(*member.process);
  return error != nullptr && error->action == ApiAction::kCreate && error->meeting == forming.id;
}

void word_absence(const Job& job, const CallReference& call, Finding& finding) {
  const Communicator& communicator = job.communicators[call.communicator];
  const std::vector<int> unseen = unseen_members(communicator);
  finding.kind = FindingKind::kInit;
  if (job.is_world(communicator)) finding.unseen_culprits = unseen;
  const std::vector<int> numbers = finding.culprit_numbers(job);
  std::string who = finding.unseen_culprits.empty() && !numbers.empty()
                        ? introduce(job, finding.culprits)
                        : describe_ranks(numbers);
  if (numbers.empty()) {
    who = fmt::format("the {} numbered as {}", unseen.size() == 1 ? "member" : "members",
                      describe_ranks(unseen));
  }
  finding.summary = fmt::format("{} never joined {}", who, locate_call(job, call));
  finding.next =
      "look for what holds a rank up before it creates the communicator, or for a branch that "
      "skips that";
  if (finding.culprits.empty()) {
    finding.next =
        "check that every rank was started, reaches this call, and is given the same id and size "
        "(--all lists the processes)";
  }
}

}  // namespace

std::vector<bool> find_unhindered_creations(const Job& job) {
  std::vector<bool> unhindered;
  unhindered.reserve(job.communicators.size());
  for (const Communicator& communicator : job.communicators) {
    const auto has_failed = [&](const Member& member) {
      return has_failed_in(communicator, member);
    };
    unhindered.push_back(
        communicator.witness() == Witness::kForming && communicator.missing_members().empty() &&
        std::none_of(communicator.members.begin(), communicator.members.end(), has_failed));
  }
  return unhindered;
}

bool may_still_return(const Evidence& evidence, const Root& root,
                      const std::vector<bool>& unhindered) {
  // The library shows no progress meanwhile, and takes from seconds to minutes.
  constexpr Nanoseconds kSlowestCreation = 60 * kSecond;
  const Wait* wait = evidence.front_wait(root.ranks[0]);
  if (root.ranks.size() > 1 || wait == nullptr || !unhindered[wait->call->seat.communicator]) {
    return false;
  }
  const Nanoseconds stall_after = wait->call->seat.member->process->stall_after;
  if (wait->is_management()) {
    const bool is_awaited = root.awaited_collective != nullptr || root.awaited_p2p != nullptr;
    return !is_awaited && !wait->call->seat.member->blocking_call()->waits_for_graphs() &&
           root.quiet < (stall_after != 0 ? stall_after : kSlowestCreation);
  }
  return root.quiet <
         std::max(kSlowestCreation, evidence.job.running ? kUnusualFactor * stall_after : 0);
}

Finding as_init_if_unjoined(const Evidence& evidence, Finding finding) {
  if (!is_creation(finding.call) ||
      (finding.kind != FindingKind::kAbsent && finding.kind != FindingKind::kDead)) {
    return finding;
  }
  const CallReference call = finding.call.value_or(CallReference());
  const Job& job = evidence.job;
  const bool is_dead = finding.kind == FindingKind::kDead;
  // One that dies between two calls of a communicator is dead, whatever the next call is.
  const Communicator& created = job.communicators[call.communicator];
  if (is_dead && (created.witness() != Witness::kForming || job.parent_of(created) != nullptr)) {
    return finding;
  }
  const std::vector<Call>& calls = job.ranks[finding.culprits[0]].calls;
  const auto joins = [&](const Call& made) {
    return made.seat.communicator == call.communicator && made.record->position == call.position;
  };
  if (std::any_of(calls.begin(), calls.end(), joins)) return finding;
  const std::string why_it_died = finding.next;
  word_absence(job, call, finding);
  if (is_dead) {
    finding.summary += fmt::format(": {} ended first", inflect(finding.culprits, "it", "they"));
    finding.next = why_it_died;
  }
  return finding;
}

std::optional<Finding> find_unformed(const Evidence& evidence, const Roots& roots) {
  const Job& job = evidence.job;
  std::optional<CallReference> creation;
  Roots waiting;
  // In other creations that cannot be told whom they wait for.
  Roots beside;
  for (const Root* root : roots) {
    const Wait* wait = evidence.front_wait(root->ranks[0]);
    if (wait == nullptr || !is_creation(wait->reference())) continue;
    if (!creation) creation = wait->reference();
    if (creation->communicator == wait->call->seat.communicator) {
      waiting.push_back(root);
    } else if (job.communicators[wait->call->seat.communicator].awaits_unknown_ranks()) {
      beside.push_back(root);
    }
  }
  if (!creation) return std::nullopt;
  const Communicator& communicator = job.communicators[creation->communicator];
  const bool all_joined = unseen_members(communicator).empty();
  if (all_joined && evidence.scene.has_unknown_members(creation->communicator)) return std::nullopt;

  if (!all_joined) waiting.insert(waiting.end(), beside.begin(), beside.end());
  Finding finding = evidence.blame(FindingKind::kInit, waiting);
  finding.suspects = std::exchange(finding.culprits, {});
  finding.call = creation;
  if (!all_joined) {
    word_absence(job, *creation, finding);
    if (!beside.empty() && finding.unseen_culprits.empty()) {
      finding.summary = fmt::format("{} create different communicators, which nobody else joins",
                                    introduce(job, finding.suspects));
      finding.next =
          "look for creations that wait for each other in a cycle, or for what holds up the ranks "
          "that are in no call (--all lists them)";
    }
    return finding;
  }
  for (const Member& member : communicator.members) {
    if (has_failed_in(communicator, member)) finding.culprits.push_back(member.rank);
  }
  sort_unique(finding.culprits);
  const std::string where = locate_call(job, *creation);
  if (finding.culprits.empty()) {
    finding.summary = fmt::format("{} does not end, although every rank has joined it", where);
    finding.next =
        "check that the nodes can reach each other on the interfaces that the library has chosen, "
        "and that no firewall is in between";
  } else {
    finding.summary =
        fmt::format("{} dropped out of {} with an error", introduce(job, finding.culprits), where);
    finding.next = "fix that error; the other ranks are never told of it";
  }
  return finding;
}

}  // namespace ringside
