#include <fmt/format.h>

#include <algorithm>

#include "interpret/nccl/nccl.h"

namespace ringside::nccl {

std::string describe_release(const IdentityRecord& identity) {
  const char* name = identity.vendor == Vendor::kRccl ? "RCCL" : "NCCL";
  const int code = identity.library_version;
  if (code == 0) return name;
  // Up to 2.8 the code had one digit for the minor version.
  const int major = code < 10000 ? 1000 : 10000;
  return fmt::format("{} {}.{}.{}", name, code / major, code % major / 100, code % 100);
}

void describe_membership(const CommunicatorRecord& row, const ProcessLog& log,
                         Membership& membership) {
  membership.library = &kLibrary;
  membership.sees_ends = log.status.kernel_seen != 0;
  membership.has_replays = row.replayed != 0;
  membership.may_miss_replays = row.replays_uncertain != 0;
  // Before interface v4 nothing marks a replay, and only kernel events report one without a
  // network.
  membership.sees_replays_only_on_network =
      log.identity.abi > 0 && log.identity.abi < 4 && log.status.kernel_events != KernelEvents::kOn;
  membership.uses_network = membership.sees_replays_only_on_network &&
                            std::ranges::any_of(log.calls, [&](const CallRecord& call) {
                              return call.communicator == row.index && call.proxies_queued > 0;
                            });
}

// NCCL's manual calls closing collective within a node. Up to 2.30 a process that exits lets go of
// a communicator; in 2.32, closing it is a barrier of the node's ranks.
BlockingCall::Awaits awaited_by(const ApiRecord& call, const IdentityRecord& identity) {
  using Awaits = BlockingCall::Awaits;
  constexpr int kFirstWithBarrier = 23100;
  if (!closes(call.action)) return Awaits::kNothing;
  if (call.has_graphs != 0) return Awaits::kGraphs;
  if (call.action == ApiAction::kAbort) return Awaits::kNothing;
  return identity.library_version >= kFirstWithBarrier ? Awaits::kNodeBarrier : Awaits::kNode;
}

}  // namespace ringside::nccl
