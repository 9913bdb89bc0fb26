#include <fmt/format.h>

#include "analysis/setup/adviser.h"

namespace ringside {
namespace {

struct SocketCause {
  std::string cause;
  std::string remedy;
};

SocketCause cause_of_sockets(const Process& process, const Node& node) {
  if (forces_sockets(process)) return {" because of " + cite(process, "NCCL_NET"), "remove that"};
  if (disables_rdma(process)) {
    return {" because of " + cite(process, "NCCL_IB_DISABLE"), "remove that"};
  }
  if (active_ports(node, &process).empty()) {
    return {fmt::format(" because {} matches no active port", cite(process, "NCCL_IB_HCA")),
            "name the ports as /sys/class/infiniband does"};
  }
  const ProcessSetup& setup = process.setup;
  if (setup.sees_rdma_devices == 0) {
    return {" because it has no /dev/infiniband",
            "give the container those devices (docker run --device=/dev/infiniband --ulimit "
            "memlock=-1), or load the module ib_uverbs"};
  }
  if (setup.loaded_verbs == 0) {
    return {" because it could not load libibverbs", "install rdma-core where the job runs"};
  }
  return {"",
          "install the adapter's provider for libibverbs, or its network plugin; "
          "NCCL_DEBUG=INFO shows why the library passed it over"};
}

}  // namespace

void advise_on_sockets(Adviser& adviser) {
  std::vector<std::pair<RankIndex, const Node*>> on_sockets;
  for (const JobNode& node : adviser.setup.nodes()) {
    if (node.survey == nullptr || node.survey->devices.empty()) continue;
    for (const RankIndex rank : node.ranks) {
      if (!adviser.needs_network(rank)) continue;
      // With a node that has no RDMA, sockets are all that the job can use.
      if (active_ports(*node.survey).empty()) return;
      if (network_of(adviser.process_of(rank), node.survey) == Network::kSockets) {
        on_sockets.emplace_back(rank, node.survey);
      }
    }
  }
  for (const auto& [rank, node] : on_sockets) {
    const SocketCause found = cause_of_sockets(adviser.process_of(rank), *node);
    adviser.add("sockets", Adviser::Subject::kHosts, {rank},
                "the job sends over TCP sockets" + found.cause, found.remedy,
                fmt::format(", although the RDMA port {} is active", active_ports(*node)[0]->name));
  }
}

}  // namespace ringside
