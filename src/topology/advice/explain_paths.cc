#include "topology/advice/explain_paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace ringside::topology {
namespace {

std::string why_staged(const View& view, int gpu, int port) {
  const Rules& rules = view.rules();
  switch (view.gpu_direct(gpu, port, true)) {
    case GpuDirect::kNotInNic:
      return "the NIC does not offer it (gdr=\"0\"): it is a socket interface, or neither DMA-BUF "
             "nor a peer-memory module works";
    case GpuDirect::kNotInGpu: return "the GPU does not offer it (gdr=\"0\")";
    case GpuDirect::kOldGpuSending:
      return "GPUs before Ampere without NVLink use it only to receive";
    case GpuDirect::kTooFar:
      return fmt::format("the path is {}, and {} allows at most {}",
                         name_of(view.gpu_to_port[gpu][port].type, rules),
                         view.context->settings.gpu_direct_level ? "NCCL_NET_GDR_LEVEL"
                                                                 : "the default NCCL_NET_GDR_LEVEL",
                         name_of(view.gpu_direct_level(gpu, port), rules));
    case GpuDirect::kOn: break;
  }
  return "";
}

void explain_nics(const View& view, Remarks& remarks) {
  std::map<int, std::vector<int>> users;
  struct Staged {
    std::vector<int> ranks;
    std::set<std::string> nics;
  };
  std::map<std::string, Staged> staged;
  for (const int gpu : view.gpus_by_rank()) {
    const int port = view.ports_of(gpu).front();
    users[port].push_back(view.gpu(gpu).rank);
    if (const std::string reason = why_staged(view, gpu, port); !reason.empty()) {
      staged[reason].ranks.push_back(view.gpu(gpu).rank);
      staged[reason].nics.insert(view.hardware->name_of_vertex(view.ports[port]));
    }
  }
  for (const auto& [reason, who] : staged) {
    remarks.add("no-gpu-direct",
                fmt::format("{} with {}", describe_gpus(who.ranks),
                            describe_names({who.nics.begin(), who.nics.end()})),
                "GPUDirect is off, since " + reason);
  }
  for (const auto& [port, ranks] : users) {
    if (ranks.size() < 2) continue;
    remarks.add(
        "shared-nic",
        fmt::format("{} ({})", view.hardware->name_of_vertex(view.ports[port]),
                    describe_gpus(ranks)),
        fmt::format("{} GPUs share a NIC of {:g} GB/s", ranks.size(), view.port(port).bandwidth()));
  }
}

std::string_view why_no_peer_access(const Context& context) {
  if (!context.peer_access) return "the driver gives no peer access";
  if (context.settings.p2p_level) return "NCCL_P2P_LEVEL or NCCL_P2P_DISABLE forbids peer access";
  return "the library uses no peer access through this CPU";
}

void explain_split(const View& view, Remarks& remarks) {
  if (view.gpus.size() == view.hardware->gpus.size()) return;
  std::vector<int> ranks;
  for (const int gpu : view.gpus_by_rank()) ranks.push_back(view.gpu(gpu).rank);
  remarks.add("split", describe_gpus(ranks),
              "each such group counts as a node, since the library reaches the rest of the host "
              "through the NICs");
}

void explain_peers(const View& view, Remarks& remarks) {
  std::vector<int> ranks;
  std::size_t pairs = 0;
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    const auto peers = std::ranges::count(view.transport[gpu], Transport::kShm);
    if (peers > 0) ranks.push_back(view.gpu(gpu).rank);
    pairs += peers;
  }
  if (ranks.empty()) return;
  remarks.add("no-p2p", describe_gpus(ranks),
              fmt::format("data between {} goes through host memory, since {}",
                          pairs == ranks.size() * (ranks.size() - 1) ? "them" : "some of them",
                          why_no_peer_access(*view.context)));
}

}  // namespace

void explain_paths(const View& view, Remarks& remarks) {
  explain_split(view, remarks);
  explain_peers(view, remarks);
  if (view.uses_network()) explain_nics(view, remarks);
}

}  // namespace ringside::topology
