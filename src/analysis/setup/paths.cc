#include <fmt/format.h>

#include <set>

#include "analysis/setup/adviser.h"
#include "base/text.h"
#include "topology/arrange.h"
#include "topology/routing.h"

namespace ringside {
namespace {

using topology::GpuDirect;
using topology::PathType;

// A GPU, and its first choice of network port.
struct Uplink {
  int gpu = 0;
  std::string port;
  double bandwidth = 0;
  PathType path = PathType::kDis;
  GpuDirect gpu_direct = GpuDirect::kOn;
};

struct Routes {
  std::vector<Uplink> uplinks;
  // The GPUs that reach another through a PCI switch.
  std::set<int> with_switched_peers;
};

bool stays_in_switches(PathType path) { return path == PathType::kPix || path == PathType::kPxb; }

Routes routes_of(const topology::Machine& machine, topology::Context context) {
  // One more rank on another node makes the library plan paths to the NICs.
  context.ranks = static_cast<int>(gpus_of(machine).size()) + 1;
  const auto hardware = std::make_shared<topology::Hardware>(
      arrange(machine, context.rules, context.settings), context.rules);
  Routes routes;
  for (const topology::View& view : route(hardware, std::make_shared<topology::Context>(context))) {
    for (const int gpu : view.gpus_by_rank()) {
      const int rank = view.gpu(gpu).rank;
      const auto is_switched = [](const topology::Path& path) {
        return stays_in_switches(path.type);
      };
      if (std::ranges::any_of(view.gpu_to_gpu[gpu], is_switched)) {
        routes.with_switched_peers.insert(rank);
      }
      const std::vector<int> ports = view.ports_of(gpu);
      if (ports.empty()) continue;
      const int port = ports.front();
      routes.uplinks.push_back({rank, view.port(port).name, view.port(port).bandwidth(),
                                view.gpu_to_port[gpu][port].type,
                                view.gpu_direct(gpu, port, false)});
    }
  }
  return routes;
}

std::map<std::string, std::vector<const Uplink*>> uplinks_by_port(const Routes& routes) {
  std::map<std::string, std::vector<const Uplink*>> users;
  for (const Uplink& uplink : routes.uplinks) users[uplink.port].push_back(&uplink);
  return users;
}

// GB/s of the GPU that is worst off.
double smallest_share(const Routes& routes) {
  double smallest = topology::kUnlimited;
  for (const auto& [port, users] : uplinks_by_port(routes)) {
    smallest = std::min(smallest, users.front()->bandwidth / static_cast<double>(users.size()));
  }
  return smallest;
}

class PathAdvice {
 public:
  PathAdvice(Adviser& adviser, const NodeKind& kind)
      : adviser_(adviser), kind_(kind), routes_(routes_of(kind.machine, kind.context)) {
    if (kind.unfiltered) {
      filter_costs_ports_ =
          smallest_share(routes_of(*kind.unfiltered, kind.context)) > smallest_share(routes_);
    }
  }

  void give(const JobNode& node) {
    const bool has_rdma =
        kind_.network == Network::kRdma && std::ranges::any_of(node.ranks, [&](RankIndex rank) {
          return adviser_.needs_network(rank);
        });
    // A plugin may bring the topology that a hypervisor hides.
    const bool knows_paths =
        !kind_.ranks_choose_ports &&
        (!kind_.machine.is_virtual || !node.survey->facts.topology_file.empty() ||
         first_process(node).setup.network_plugin.empty());
    if (has_rdma && kind_.lacks_peer_memory) on_peer_memory(node);
    if (has_rdma && knows_paths) {
      on_distance(node);
      on_sharing(node);
    }
    // A virtual machine needs ACS, and does not see the real registers.
    if (!kind_.machine.is_virtual) on_acs(node, has_rdma);
  }

 private:
  const Process& first_process(const JobNode& node) const {
    return adviser_.process_of(node.ranks[0]);
  }

  void add(const char* kind, const JobNode& node, const std::set<int>& gpus,
           const std::string& text, const std::string& remedy, const std::string& example = "") {
    std::vector<RankIndex> ranks = node.ranks;
    std::erase_if(ranks,
                  [&](RankIndex rank) { return !gpus.contains(adviser_.setup.gpu_of(rank)); });
    if (!ranks.empty()) adviser_.add(kind, Adviser::Subject::kHosts, ranks, text, remedy, example);
  }

  void on_peer_memory(const JobNode& node) {
    const bool could_use_dma_buf = node.survey->facts.peer_memory == PeerMemory::kOnlyDmaBuf;
    adviser_.add(
        "no-gpu-direct", Adviser::Subject::kHosts, node.ranks,
        "GPUDirect RDMA is off, so data is copied through host memory: nvidia_peermem is "
        "not loaded, and " +
            (could_use_dma_buf
                 ? cite(first_process(node), "NCCL_DMABUF_ENABLE") + " turns DMA-BUF off"
                 : "the proprietary driver has no DMA-BUF"),
        fmt::format("run `modprobe nvidia_peermem`, or {}",
                    could_use_dma_buf ? "remove that" : "use NVIDIA's open kernel modules"));
  }

  void on_distance(const JobNode& node) {
    std::set<int> gpus;
    const Uplink* farthest = nullptr;
    for (const Uplink& uplink : routes_.uplinks) {
      if (uplink.gpu_direct != GpuDirect::kTooFar) continue;
      gpus.insert(uplink.gpu);
      if (farthest == nullptr || uplink.path > farthest->path) farthest = &uplink;
    }
    if (farthest == nullptr) return;
    const std::string off = "GPUDirect RDMA is off, so data is copied through host memory: ";
    const std::string_view path = name_of(farthest->path, kind_.context.rules);
    const auto level = kind_.context.settings.gpu_direct_level;
    if (level && *level < kind_.context.rules.gpu_direct_level) {
      add("no-gpu-direct", node, gpus,
          off + cite(first_process(node), "NCCL_NET_GDR_LEVEL") + " forbids it", "remove that");
    } else if (kind_.machine.is_virtual && node.survey->facts.topology_file.empty() &&
               gpus.size() == routes_.uplinks.size()) {
      add("no-gpu-direct", node, gpus, off + "the virtual machine shows no NIC beside a GPU",
          "set NCCL_TOPO_FILE to the cloud's topology file");
    } else {
      add("no-gpu-direct", node, gpus, off + "GPUs have no NIC on their PCI switch",
          kind_.unfiltered ? fmt::format("see whether {} leaves out a nearer one",
                                         cite(first_process(node), "NCCL_IB_HCA"))
                           : fmt::format("bring up a nearer one, or time the job with "
                                         "NCCL_NET_GDR_LEVEL={}",
                                         path),
          fmt::format(" (the path to {} is {})", farthest->port, path));
    }
  }

  // Sharing is no fault on a machine built with a NIC for every few GPUs, equally near each.
  void on_sharing(const JobNode& node) {
    const auto by_port = uplinks_by_port(routes_);
    const auto dead =
        std::ranges::find(node.survey->devices, DeviceKind::kDeadAdapter, &NodeDevice::kind);
    const bool has_dead = dead != node.survey->devices.end();
    const bool uses_all_gpus = std::ranges::count(node.survey->devices, DeviceKind::kGpu,
                                                  &NodeDevice::kind) == std::ssize(routes_.uplinks);
    std::size_t fewest = routes_.uplinks.size();
    for (const auto& entry : by_port) fewest = std::min(fewest, entry.second.size());
    std::set<int> gpus;
    std::string example;
    for (const auto& [port, users] : by_port) {
      const auto by_path = std::ranges::minmax(users, {}, &Uplink::path);
      const bool has_guest = by_path.min->path != by_path.max->path;
      const bool is_uneven = users.size() > fewest && (has_dead || uses_all_gpus);
      if (users.size() < 2 || !(filter_costs_ports_ || is_uneven || has_guest)) continue;
      for (const Uplink* user : users) gpus.insert(user->gpu);
      if (example.empty()) {
        example = fmt::format(": {} have the {:g} Gb/s of {} between them",
                              counted(users.size(), "GPU"), users[0]->bandwidth * 8, port);
      }
    }
    if (gpus.empty()) return;
    const std::string remedy =
        filter_costs_ports_
            ? fmt::format("{} leaves out active ports, so add those that reach the other nodes",
                          cite(first_process(node), "NCCL_IB_HCA"))
        : has_dead ? fmt::format("{} has no active port, so check its cable and switch", dead->name)
                   : "give each GPU a NIC, or keep the heavy traffic inside the node";
    add("shared-nic", node, gpus, "GPUs share a NIC", remedy, example);
  }

  void on_acs(const JobNode& node, bool has_rdma) {
    const auto is_redirected = [](const NodeDevice& device) {
      return !device.redirected_at.empty();
    };
    if (std::ranges::none_of(node.survey->devices, is_redirected)) return;
    for (const RankIndex rank : node.ranks) {
      const int gpu = adviser_.setup.gpu_of(rank);
      const auto uplink = std::ranges::find(routes_.uplinks, gpu, &Uplink::gpu);
      const bool is_direct = has_rdma && uplink != routes_.uplinks.end() &&
                             uplink->gpu_direct == GpuDirect::kOn &&
                             stays_in_switches(uplink->path);
      if (!is_direct && !routes_.with_switched_peers.contains(gpu)) continue;
      const NodeDevice* own = adviser_.setup.gpu_device_of(rank);
      std::string port = own != nullptr ? own->redirected_at : "";
      for (const NodeDevice* nic : active_ports(*node.survey)) {
        // Merged ports are named "a+b".
        if (port.empty() && is_direct &&
            std::ranges::count(split(uplink->port, '+'), nic->name) > 0) {
          port = nic->redirected_at;
        }
      }
      if (port.empty()) continue;
      adviser_.add("pcie-acs", Adviser::Subject::kHosts, {rank},
                   "PCIe ACS sends the GPUs' peer traffic round by the CPU",
                   "turn ACS off in the BIOS, or for each such port with `setpci -s PORT "
                   "ECAP_ACS+0x6.w=0000`",
                   fmt::format(", as at the switch port {} of {}", port, node.host));
    }
  }

  Adviser& adviser_;
  const NodeKind& kind_;
  Routes routes_;
  bool filter_costs_ports_ = false;
};

}  // namespace

void advise_on_paths(Adviser& adviser) {
  for (const NodeKind& kind : adviser.setup.kinds()) {
    PathAdvice advice(adviser, kind);
    for (const int node : kind.nodes) advice.give(adviser.setup.nodes()[node]);
  }
}

}  // namespace ringside
