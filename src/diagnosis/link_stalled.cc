#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {
namespace {

// Sends and receives have connections of their own, beside those of the collectives. Of an
// operation that ran in another process, the function is unknown.
bool could_share_connection(const ProxyRecord& one, const ProxyRecord& other) {
  return one.function == Function::kUnknown || other.function == Function::kUnknown ||
         is_point_to_point(one.function) == is_point_to_point(other.function);
}

// The sender's operation that holds data for this receive: its oldest on the connection.
const Transfer* send_with_data_for(const Job& job, const Transfer& receive, const Member& sender) {
  const ProxyRecord& expecting = *receive.record;
  for (const Transfer& transfer : job.ranks[sender.rank].transfers) {
    const ProxyRecord& send = *transfer.record;
    if (send.phase != ProxyPhase::kActive || send.is_send == 0 ||
        send.channel != expecting.channel ||
        transfer.seat.communicator != receive.seat.communicator ||
        send.peer != receive.seat.member->number || !could_share_connection(send, expecting) ||
        transfer.runner->log.status.frozen != 0) {
      continue;
    }
    const bool same_call =
        send.position == expecting.position || send.position == 0 || expecting.position == 0;
    if (same_call) return send.counters.filled > expecting.counters.filled ? &transfer : nullptr;
  }
  return nullptr;
}

}  // namespace

std::optional<Finding> find_stalled_links(const Evidence& evidence, const Roots& roots) {
  const Job& job = evidence.job;
  std::set<CommunicatorIndex> stuck;
  for (const Root* root : roots) {
    for (const Wait& wait : evidence.scene.of(root->ranks[0]).waits) {
      stuck.insert(wait.call->seat.communicator);
    }
  }

  Finding finding = evidence.blame(FindingKind::kLinkStalled, roots);
  finding.culprits.clear();
  const auto is_present = [&](RankIndex rank) {
    return evidence.scene.of(rank).known && !evidence.endings.went_first(rank);
  };
  for (RankIndex receiver = 0; receiver < evidence.scene.rank_count(); ++receiver) {
    if (!is_present(receiver)) continue;
    for (const Transfer& receive : job.ranks[receiver].transfers) {
      const ProxyRecord& record = *receive.record;
      const bool expects_data = record.phase == ProxyPhase::kActive && record.is_send == 0 &&
                                record.counters.posted > record.counters.filled;
      const Member* sender = job.communicators[receive.seat.communicator].find(record.peer);
      if (!expects_data || !stuck.contains(receive.seat.communicator) || sender == nullptr ||
          !is_present(sender->rank)) {
        continue;
      }
      if (const Transfer* send = send_with_data_for(job, receive, *sender)) {
        const Member& relay =
            job.communicators[receive.seat.communicator].relay_of(*sender, *send->runner);
        finding.links.push_back({sender->rank, receiver, send->record, &record, relay.rank});
        finding.culprits.push_back(sender->rank);
      }
    }
  }
  if (finding.links.empty()) return std::nullopt;

  sort_unique(finding.culprits);
  const StalledLink& link = finding.links[0];
  if (const Wait* wait = evidence.front_wait(link.receiver)) finding.call = wait->reference();
  std::vector<RankIndex> receivers;
  std::vector<RankIndex> relays;
  for (const StalledLink& each : finding.links) {
    receivers.push_back(each.receiver);
    relays.push_back(each.relay);
  }
  sort_unique(receivers);
  finding.summary = fmt::format("data from {} to {} is ready and expected, but does not arrive",
                                introduce(job, finding.culprits), introduce(job, receivers));
  finding.next =
      fmt::format("check the network adapter and switch port of {}, then those of {}",
                  name_adapter_owners(job, finding.culprits, relays), list_ranks(job, receivers));
  return finding;
}

}  // namespace ringside
