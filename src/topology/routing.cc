#include "topology/routing.h"

#include <algorithm>
#include <map>

#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

// Fills a view's paths. The steps build on each other, in the library's order.
class Router {
 public:
  Router(View& view, PathFinder& finder)
      : view_(view),
        finder_(finder),
        hardware_(*view.hardware),
        rules_(view.rules()),
        settings_(view.context->settings) {}

  void route() {
    find_shortest_paths();
    for (int to = 0; to < view_.size(); ++to) {
      for (int from = 0; from < view_.size(); ++from) connect_peers(from, to);
    }
    for (int gpu = 0; gpu < view_.size(); ++gpu) promote_c2c_paths(gpu);
    if (rules_.is_rccl()) rccl::pair_by_bus_id(view_);
    for (std::size_t port = 0; port < view_.ports.size(); ++port) settle_paths_to(port);
    find_bounds();
  }

 private:
  Table<Path> paths_between(const std::vector<int>& sources, const std::vector<int>& targets) {
    Table<Path> table;
    for (const int source : sources) {
      std::vector<Path>& row = table.emplace_back();
      for (const int target : targets) row.push_back(finder_.between(source, target));
    }
    return table;
  }

  void find_shortest_paths() {
    view_.gpu_to_gpu = paths_between(view_.gpus, view_.gpus);
    view_.gpu_to_port = paths_between(view_.gpus, view_.ports);
    view_.port_to_gpu = paths_between(view_.ports, view_.gpus);
    view_.transport.assign(view_.size(), std::vector(view_.size(), Transport::kP2p));
    for (const int gpu : view_.gpus) {
      cpus_.push_back(finder_.cpu_of(gpu));
      view_.gpu_to_cpu.push_back(finder_.between(gpu, cpus_.back()));
      if (!view_.has_switch()) continue;
      view_.gpu_to_switch.push_back(finder_.between(gpu, hardware_.fabric_switch));
      view_.switch_to_gpu.push_back(finder_.between(hardware_.fabric_switch, gpu));
    }
  }

  Path through_cpu(int from, int cpu, int to) {
    return join(finder_.between(from, cpu), finder_.between(cpu, to));
  }

  const std::vector<int>& devices() const {
    return rules_.separates_rank_from_device ? hardware_.gpus : view_.gpus;
  }

  PathType peer_level() const {
    const CpuMaker maker = hardware_.first_cpu().maker;
    if (rules_.peers_across_cpus) {
      // On these CPUs RCCL overrules even the user.
      const bool is_capped =
          maker == CpuMaker::kIntel || maker == CpuMaker::kArm || maker == CpuMaker::kZhaoxin;
      return is_capped ? PathType::kPxb : settings_.peer_level.value_or(PathType::kSys);
    }
    const bool is_amd_pair = maker == CpuMaker::kAmd && devices().size() <= 2;
    return settings_.peer_level.value_or(is_amd_pair ? PathType::kSys : PathType::kPxb);
  }

  bool nics_are_faster(int from, int to) const {
    if (!settings_.network_inside_host.value_or(rules_.prefers_nics_to_slow_peers)) return false;
    const auto is_faster = [&](const Path& path) {
      return path.type <= PathType::kPxb && path.bandwidth > view_.gpu_to_gpu[from][to].bandwidth;
    };
    return std::ranges::any_of(view_.gpu_to_port[from], is_faster) &&
           std::ranges::any_of(view_.gpu_to_port[to], is_faster);
  }

  void connect_peers(int from, int to) {
    if (from == to) return;
    Path& path = view_.gpu_to_gpu[from][to];
    const bool is_direct = view_.context->peer_access && path.type <= peer_level();
    if (!is_direct) path = through_cpu(view_.gpus[from], cpus_[to], view_.gpus[to]);
    if (is_direct && path.type == PathType::kNvb) return;
    const bool shares_memory =
        settings_.shared_memory && view_.gpu_part(from).host == view_.gpu_part(to).host;
    if (nics_are_faster(from, to) || (!is_direct && !shares_memory)) {
      path.type = PathType::kNet;
      view_.transport[from][to] = Transport::kNet;
    } else if (!is_direct) {
      view_.transport[from][to] = Transport::kShm;
    }
  }

  // A GPU with a C2C link reaches a NIC on its own CPU as well as one on its own switch.
  void promote_c2c_paths(int gpu) {
    if (view_.gpu_to_cpu[gpu].type != PathType::kC2c) return;
    const std::vector<int> nearest = best_paths(view_.gpu_to_port[gpu]);
    for (std::size_t port = 0; port < view_.ports.size(); ++port) {
      if (rules_.c2c_reaches_only_nearest_nics && std::ranges::count(nearest, port) == 0) continue;
      if (finder_.between(view_.ports[port], cpus_[gpu]).type != PathType::kPhb) continue;
      for (Path* path : {&view_.gpu_to_port[gpu][port], &view_.port_to_gpu[port][gpu]}) {
        path->type = std::min(path->type, PathType::kP2c);
      }
    }
  }

  bool uses_pxn() const {
    return settings_.pxn.value_or(!rules_.is_rccl() || rccl::uses_pxn(view_));
  }

  void settle_paths_to(int port) {
    const auto may_relay = [&](const std::vector<Path>& paths) {
      return paths[port].type <= rules_.farthest_pxn_relay;
    };
    // Finding the owner is dear, and each relay can change it. Mostly no GPU is near enough anyway.
    bool has_relays = uses_pxn() && std::ranges::any_of(view_.gpu_to_port, may_relay);
    for (int gpu = 0; gpu < view_.size(); ++gpu) {
      if (view_.gpu_to_port[gpu][port].type == PathType::kDis) continue;
      if (has_relays) relay_if_better(gpu, port);
      stage_without_gpu_direct(gpu, port);
      has_relays = has_relays || (may_relay(view_.gpu_to_port[gpu]) && uses_pxn());
    }
  }

  // PXN: to send, a GPU may hand its data over the fabric to the GPU that owns the NIC.
  void relay_if_better(int gpu, int port) {
    Path& own = view_.gpu_to_port[gpu][port];
    const auto would_help = [&](const std::vector<Path>& others) {
      return others[port].type <= rules_.farthest_pxn_relay &&
             (others[port].bandwidth > own.bandwidth || own.type > PathType::kPxn);
    };
    if (std::ranges::none_of(view_.gpu_to_port, would_help)) return;
    const int relay = view_.owner_of(port);
    if (relay < 0 || relay == gpu || !would_help(view_.gpu_to_port[relay])) return;
    const Path& relays = view_.gpu_to_port[relay][port];
    const bool is_possible = view_.gpu_to_gpu[relay][gpu].type <= PathType::kNvl &&
                             (!rules_.pxn_relay_needs_gpu_direct ||
                              view_.gpu_direct(relay, port, true) == GpuDirect::kOn);
    if (!is_possible) return;
    own = join(view_.gpu_to_gpu[gpu][relay], relays);
    own.type = PathType::kPxn;
    own.relay = relay;
  }

  void stage_without_gpu_direct(int gpu, int port) {
    if (view_.gpu_to_port[gpu][port].type >= PathType::kPhb ||
        view_.gpu_direct(gpu, port, false) == GpuDirect::kOn) {
      return;
    }
    view_.gpu_to_port[gpu][port] = through_cpu(view_.gpus[gpu], cpus_[gpu], view_.ports[port]);
    view_.port_to_gpu[port][gpu] = through_cpu(view_.ports[port], cpus_[gpu], view_.gpus[gpu]);
  }

  void find_bounds() {
    if (view_.size() == 1 && !view_.weighs_network()) {
      view_.widest_path = view_.gpu_bandwidth = kUnlimited;
      return;
    }
    const bool to_ports = view_.weighs_network();
    const Table<Path> paths = rules_.separates_rank_from_device
                                  ? paths_between(devices(), to_ports ? view_.ports : devices())
                              : to_ports ? view_.gpu_to_port
                                         : view_.gpu_to_gpu;
    for (const std::vector<Path>& row : paths) {
      for (const Path& path : row) {
        if (path.hops > 0) view_.widest_path = std::max(view_.widest_path, path.bandwidth);
      }
    }
    for (const int gpu : devices()) {
      float fabric = 0;
      for (const int index : hardware_.vertices[gpu].links) {
        const Link& link = hardware_.links[index];
        if (link.kind == Link::Kind::kFabric) fabric += link.bandwidth;
      }
      const float pci = hardware_.links[hardware_.link_from(gpu, Link::Kind::kPci)].bandwidth;
      view_.gpu_bandwidth = std::max({view_.gpu_bandwidth, fabric, pci});
    }
  }

  View& view_;
  PathFinder& finder_;
  const Hardware& hardware_;
  const Rules& rules_;
  const Settings& settings_;
  std::vector<int> cpus_;  // By GPU.
};

// A GPU joins the first group in which it reaches a GPU without the network.
std::map<int, std::vector<int>> groups_of(const View& whole) {
  std::map<int, std::vector<int>> groups;
  std::vector<int> group_of;
  for (int gpu = 0; gpu < whole.size(); ++gpu) {
    int group = gpu;
    for (int earlier = 0; earlier < gpu; ++earlier) {
      if (whole.gpu_to_gpu[gpu][earlier].type < PathType::kNet) {
        group = std::min(group, group_of[earlier]);
      }
    }
    group_of.push_back(group);
    groups[group].push_back(whole.gpus[gpu]);
  }
  return groups;
}

}  // namespace

std::vector<View> route(const std::shared_ptr<const Hardware>& hardware,
                        const std::shared_ptr<const Context>& context) {
  PathFinder finder(*hardware, context->rules);
  const auto view_of = [&](const std::vector<int>& gpus, const std::vector<int>& ports) {
    View view;
    view.context = context;
    view.hardware = hardware;
    view.gpus = gpus;
    view.ports = ports;
    Router(view, finder).route();
    return view;
  };
  const std::vector<int> ports =
      context->rules.is_rccl() ? rccl::fastest_ports_of_each_card(*hardware) : hardware->ports;
  std::vector<View> views;
  for (const auto& group : groups_of(view_of(hardware->gpus, ports))) {
    View view = view_of(group.second, ports);
    if (context->rules.is_rccl() && rccl::drops_ports(view)) view = view_of(group.second, {});
    views.push_back(std::move(view));
  }
  std::ranges::sort(views, {},
                    [](const View& view) { return view.gpu(view.gpus_by_rank().front()).rank; });
  return views;
}

}  // namespace ringside::topology
