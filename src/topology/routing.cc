#include "topology/routing.h"

#include <algorithm>
#include <optional>

#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

Table<Path> paths_between(PathFinder& finder, const std::vector<int>& sources,
                          const std::vector<int>& targets) {
  Table<Path> table;
  for (const int source : sources) {
    std::vector<Path>& row = table.emplace_back();
    for (const int target : targets) row.push_back(finder.between(source, target));
  }
  return table;
}

Path through_cpu(PathFinder& finder, int from, int cpu, int to) {
  return join(finder.between(from, cpu), finder.between(cpu, to));
}

// The farthest type of path over which two GPUs use P2P.
PathType p2p_level(const View& view) {
  const CpuMaker maker = view.hardware->first_cpu().maker;
  const std::optional<PathType> setting = view.context->settings.p2p_level;
  if (view.rules().p2p_crosses_cpus) {
    // On these CPUs RCCL ignores NCCL_P2P_LEVEL.
    const bool is_capped =
        maker == CpuMaker::kIntel || maker == CpuMaker::kArm || maker == CpuMaker::kZhaoxin;
    return is_capped ? PathType::kPxb : setting.value_or(PathType::kSys);
  }
  const bool is_amd_pair = maker == CpuMaker::kAmd && view.devices().size() <= 2;
  return setting.value_or(is_amd_pair ? PathType::kSys : PathType::kPxb);
}

// By GPU, the bandwidth of its widest NIC within PXB, or 0 if the library would not use a NIC to
// reach a GPU of the same host.
std::vector<float> bandwidths_by_network(const View& view) {
  std::vector<float> widest(view.size());
  const bool is_allowed =
      view.context->settings.network_inside_host.value_or(view.rules().prefers_nics_to_slow_p2p);
  for (int gpu = 0; is_allowed && gpu < view.size(); ++gpu) {
    for (const Path& path : view.gpu_to_port[gpu]) {
      if (path.type <= PathType::kPxb) widest[gpu] = std::max(widest[gpu], path.bandwidth);
    }
  }
  return widest;
}

// Gives each pair of GPUs its transport, and the path that this transport takes.
void choose_transports(View& view, PathFinder& finder, const std::vector<int>& cpus) {
  const PathType level = p2p_level(view);
  const std::vector<float> by_network = bandwidths_by_network(view);
  view.transport.assign(view.size(), std::vector(view.size(), Transport::kP2p));
  for (int from = 0; from < view.size(); ++from) {
    for (int to = 0; to < view.size(); ++to) {
      Path& path = view.gpu_to_gpu[from][to];
      const bool has_p2p = view.context->peer_access && path.type <= level;
      if (from == to || (has_p2p && path.type == PathType::kNvb)) continue;
      if (!has_p2p) path = through_cpu(finder, view.gpus[from], cpus[to], view.gpus[to]);
      const bool has_shm = view.context->settings.shared_memory &&
                           view.gpu_part(from).host == view.gpu_part(to).host;
      const bool is_slow = path.bandwidth < std::min(by_network[from], by_network[to]);
      Transport& transport = view.transport[from][to];
      transport = has_p2p && !is_slow   ? Transport::kP2p
                  : has_shm && !is_slow ? Transport::kShm
                                        : Transport::kNet;
      if (transport == Transport::kNet) path.type = PathType::kNet;
    }
  }
}

// A GPU with a C2C link reaches a NIC on its own CPU as well as one on its own PCI switch.
void mark_p2c_paths(View& view, PathFinder& finder, int gpu, int cpu) {
  if (view.gpu_to_cpu[gpu].type != PathType::kC2c) return;
  const std::vector<int> nearest = best_paths(view.gpu_to_port[gpu]);
  for (std::size_t port = 0; port < view.ports.size(); ++port) {
    if (view.rules().c2c_reaches_only_nearest_nics && std::ranges::count(nearest, port) == 0) {
      continue;
    }
    if (finder.between(view.ports[port], cpu).type != PathType::kPhb) continue;
    for (Path* path : {&view.gpu_to_port[gpu][port], &view.port_to_gpu[port][gpu]}) {
      path->type = std::min(path->type, PathType::kP2c);
    }
  }
}

// The GPU through which `gpu` sends to `port` with PXN, or -1 if it sends by itself.
int pxn_relay(const View& view, int gpu, int port) {
  const Path& own = view.gpu_to_port[gpu][port];
  const auto is_better = [&](const std::vector<Path>& paths) {
    return paths[port].type <= view.rules().farthest_pxn_relay &&
           (paths[port].bandwidth > own.bandwidth || own.type > PathType::kPxn);
  };
  // Finding the local GPU is slow, and mostly no GPU has a better path anyway.
  const int relay = std::ranges::any_of(view.gpu_to_port, is_better) ? view.local_gpu_of(port) : -1;
  const bool is_usable = relay >= 0 && relay != gpu && is_better(view.gpu_to_port[relay]) &&
                         view.gpu_to_gpu[relay][gpu].type <= PathType::kNvl &&
                         (!view.rules().pxn_relay_needs_gpu_direct ||
                          view.gpu_direct(relay, port, true) == GpuDirect::kOn);
  return is_usable ? relay : -1;
}

// The library sends through the first GPU on the way to the relay, and judges GPUDirect from there.
// Only in RCCL 2.30 can that be another GPU than the relay.
int first_gpu_towards(const View& view, int gpu, int relay) {
  const int next = view.hardware->links[view.gpu_to_gpu[gpu][relay].links.front()].to;
  const auto found = std::ranges::find(view.gpus, next);
  return found == view.gpus.end() ? relay : found - view.gpus.begin();
}

// Each changed path can change a NIC's local GPU, so the order of ports and GPUs affects the
// result.
void route_to_port(View& view, PathFinder& finder, const std::vector<int>& cpus, int port) {
  const bool uses_pxn =
      view.rules().is_rccl() ? rccl::uses_pxn(view) : view.context->settings.pxn.value_or(true);
  const auto may_relay = [&](const std::vector<Path>& paths) {
    return uses_pxn && paths[port].type <= view.rules().farthest_pxn_relay;
  };
  bool has_relays = std::ranges::any_of(view.gpu_to_port, may_relay);
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    Path& path = view.gpu_to_port[gpu][port];
    if (path.type == PathType::kDis) continue;
    if (const int relay = has_relays ? pxn_relay(view, gpu, port) : -1; relay >= 0) {
      path = join(view.gpu_to_gpu[gpu][relay], view.gpu_to_port[relay][port]);
      path.type = PathType::kPxn;
      path.relay = first_gpu_towards(view, gpu, relay);
    }
    if (path.type < PathType::kPhb && view.gpu_direct(gpu, port, false) != GpuDirect::kOn) {
      path = through_cpu(finder, view.gpus[gpu], cpus[gpu], view.ports[port]);
      view.port_to_gpu[port][gpu] =
          through_cpu(finder, view.ports[port], cpus[gpu], view.gpus[gpu]);
    }
    has_relays = has_relays || may_relay(view.gpu_to_port[gpu]);
  }
}

float widest_path(const View& view, PathFinder& finder) {
  const bool to_ports = view.searches_with_nics();
  const Table<Path> paths =
      view.rules().separates_rank_from_device
          ? paths_between(finder, view.devices(), to_ports ? view.ports : view.devices())
      : to_ports ? view.gpu_to_port
                 : view.gpu_to_gpu;
  float widest = 0;
  for (const std::vector<Path>& row : paths) {
    for (const Path& path : row) widest = std::max(widest, path.hops > 0 ? path.bandwidth : 0);
  }
  return widest;
}

float gpu_bandwidth(const View& view) {
  const Hardware& hardware = *view.hardware;
  float widest = 0;
  for (const int gpu : view.devices()) {
    float fabric = 0;
    for (const int index : hardware.vertices[gpu].links) {
      const Link& link = hardware.links[index];
      if (link.kind == Link::Kind::kFabric) fabric += link.bandwidth;
    }
    const float pci = hardware.links[hardware.link_from(gpu, Link::Kind::kPci)].bandwidth;
    widest = std::max({widest, fabric, pci});
  }
  return widest;
}

// Each rule reads the paths that those before it leave. docs/topology-rules.md lists them in order.
void fill_paths(View& view, PathFinder& finder) {
  view.gpu_to_gpu = paths_between(finder, view.gpus, view.gpus);
  view.gpu_to_port = paths_between(finder, view.gpus, view.ports);
  view.port_to_gpu = paths_between(finder, view.ports, view.gpus);
  std::vector<int> cpus;
  for (const int gpu : view.gpus) {
    view.gpu_to_cpu.push_back(finder.between(gpu, cpus.emplace_back(finder.cpu_of(gpu))));
    if (!view.has_switch()) continue;
    view.gpu_to_switch.push_back(finder.between(gpu, view.hardware->fabric_switch));
    view.switch_to_gpu.push_back(finder.between(view.hardware->fabric_switch, gpu));
  }
  choose_transports(view, finder, cpus);
  for (int gpu = 0; gpu < view.size(); ++gpu) mark_p2c_paths(view, finder, gpu, cpus[gpu]);
  if (view.rules().is_rccl()) rccl::pair_by_bus_id(view);
  for (int port = 0; port < std::ssize(view.ports); ++port) route_to_port(view, finder, cpus, port);

  const bool sends_nothing = view.size() == 1 && !view.searches_with_nics();
  view.widest_path = sends_nothing ? kUnlimited : widest_path(view, finder);
  view.gpu_bandwidth = sends_nothing ? kUnlimited : gpu_bandwidth(view);
}

// A GPU joins the first group in which it reaches a GPU without the network. Returns vertices.
Table<int> groups_of(const View& whole) {
  Table<int> groups;
  for (int gpu = 0; gpu < whole.size(); ++gpu) {
    const auto is_reached = [&](int peer) {
      return whole.gpu_to_gpu[gpu][peer].type < PathType::kNet;
    };
    const auto group = std::ranges::find_if(groups, [&](const std::vector<int>& peers) {
      return std::ranges::any_of(peers, is_reached);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(gpu);
  }
  for (std::vector<int>& group : groups) {
    for (int& gpu : group) gpu = whole.gpus[gpu];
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
    fill_paths(view, finder);
    return view;
  };
  const std::vector<int> ports =
      context->rules.is_rccl() ? rccl::fastest_ports_of_each_card(*hardware) : hardware->ports;
  std::vector<View> views;
  for (const std::vector<int>& gpus : groups_of(view_of(hardware->gpus, ports))) {
    View view = view_of(gpus, ports);
    if (context->rules.is_rccl() && rccl::drops_ports(view)) view = view_of(gpus, {});
    views.push_back(std::move(view));
  }
  std::ranges::sort(views, {},
                    [](const View& view) { return view.gpu(view.gpus_by_rank().front()).rank; });
  return views;
}

}  // namespace ringside::topology
