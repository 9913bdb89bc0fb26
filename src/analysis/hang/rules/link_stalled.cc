#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

// Sends and receives do not use the collectives' connections. The function of a relayed transfer is
// unknown.
bool could_share_connection(const Transfer& one, const Transfer& other) {
  return one.function == Function::kUnknown || other.function == Function::kUnknown ||
         is_point_to_point(one.function) == is_point_to_point(other.function);
}

// The sender's transfer that holds data for this receive, which is its oldest on the connection.
const Transfer* send_with_data_for(const Job& job, const Transfer& receive, const Member& sender) {
  for (const Transfer& send : job.ranks[sender.rank].transfers) {
    if (send.state != State::kRunning || !send.is_send || send.channel != receive.channel ||
        send.member != &sender || send.peer != receive.member->number ||
        !could_share_connection(send, receive) || send.relay->process->frozen) {
      continue;
    }
    const bool same_call =
        send.sequence == receive.sequence || send.sequence == 0 || receive.sequence == 0;
    if (same_call) return send.counters.filled > receive.counters.filled ? &send : nullptr;
  }
  return nullptr;
}

}  // namespace

std::optional<Finding> find_stalled_links(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  std::set<CommunicatorIndex> stuck;
  for (const Root* root : roots) {
    for (const Wait& wait : context.state.of(root->ranks[0]).waits) {
      stuck.insert(wait.call->communicator);
    }
  }

  Finding finding = context.blame(roots);
  finding.culprits.clear();
  const auto is_present = [&](RankIndex rank) {
    return context.state.of(rank).known && !context.endings.failed_first(rank);
  };
  for (RankIndex receiver = 0; receiver < context.state.rank_count(); ++receiver) {
    if (!is_present(receiver)) continue;
    for (const Transfer& receive : job.ranks[receiver].transfers) {
      const bool expects_data = receive.state == State::kRunning && !receive.is_send &&
                                receive.counters.posted > receive.counters.filled;
      const Member* sender = job.communicators[receive.member->communicator].find(receive.peer);
      if (!expects_data || !stuck.contains(receive.member->communicator) || sender == nullptr ||
          !is_present(sender->rank)) {
        continue;
      }
      if (const Transfer* send = send_with_data_for(job, receive, *sender)) {
        finding.links.push_back({sender->rank, receiver, send, &receive});
        finding.culprits.push_back(sender->rank);
      }
    }
  }
  if (finding.links.empty()) return std::nullopt;

  sort_unique(finding.culprits);
  const StalledLink& link = finding.links[0];
  if (const Wait* wait = context.front_wait(link.receiver)) finding.call = wait->reference();
  std::vector<RankIndex> receivers;
  std::vector<RankIndex> relays;
  for (const StalledLink& each : finding.links) {
    receivers.push_back(each.receiver);
    relays.push_back(each.send->relay->rank);
  }
  sort_unique(receivers);
  conclude(job, finding, rule("data-does-not-arrive"),
           fmt::format("data from {} to {} is ready and expected, but does not arrive",
                       introduce(job, finding.culprits), introduce(job, receivers)),
           name_adapter_owners(job, finding.culprits, relays), list_ranks(job, receivers));
  return finding;
}

}  // namespace ringside
