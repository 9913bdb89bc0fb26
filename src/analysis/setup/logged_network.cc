// Advice from what the library has logged, for jobs whose nodes nobody has described.
#include <fmt/format.h>

#include <set>

#include "analysis/setup/adviser.h"
#include "base/text.h"

namespace ringside {

void advise_on_logged_networks(Adviser& adviser) {
  std::map<int, std::vector<RankIndex>> by_ports;
  std::vector<RankIndex> ranks;
  std::set<std::string_view> hosts;
  std::set<std::string_view> hosts_with_gpu_direct;
  for (RankIndex rank = 0; rank < std::ssize(adviser.job.ranks); ++rank) {
    const Process& process = adviser.process_of(rank);
    if (process.network.name.empty()) continue;
    ranks.push_back(rank);
    hosts.insert(process.host);
    if (process.network.rdma_ports) {
      by_ports[process.network.rdma_ports.value_or(0)].push_back(rank);
    }
    if (process.network.uses_gpu_direct) hosts_with_gpu_direct.insert(process.host);
  }
  if (hosts.size() < 2) return;
  const int most_ports = by_ports.empty() ? 0 : by_ports.rbegin()->first;
  for (const RankIndex rank : ranks) {
    const Process& process = adviser.process_of(rank);
    const LoggedNetwork& network = process.network;
    const auto add = [&](const char* kind, const std::string& text, const std::string& remedy) {
      adviser.add(kind, Adviser::Subject::kHosts, {rank}, text, remedy);
    };
    const int ports = network.rdma_ports.value_or(most_ports);
    if (network.name == "Socket" && (forces_sockets(process) || disables_rdma(process))) {
      add("sockets",
          "the job sends over TCP sockets because of " +
              cite(process, forces_sockets(process) ? "NCCL_NET" : "NCCL_IB_DISABLE"),
          "remove that if the nodes have RDMA");
    } else if (network.name == "Socket" && most_ports > 0) {
      add("sockets",
          fmt::format("the job sends over TCP sockets, although {} RDMA",
                      ports > 0 ? "the library has found" : "other nodes have"),
          "check the adapters there, /dev/infiniband in a container, and NCCL_IB_HCA");
    } else if (ports < most_ports) {
      add("unlike-topology",
          fmt::format("the library uses {}, while on {} it uses {}", counted(ports, "RDMA port"),
                      adviser.describe_hosts(by_ports.rbegin()->second), most_ports),
          "collectives go at the pace of the weakest node, so repair it or leave it out");
    }
    if (network.name != "Socket" && network.has_connections &&
        !hosts_with_gpu_direct.contains(process.host)) {
      add("no-gpu-direct", "no connection uses GPUDirect RDMA, so data passes through host memory",
          "load nvidia-peermem or use a kernel with DMA-BUF, and check NCCL_NET_GDR_LEVEL");
    }
  }
}

}  // namespace ringside
