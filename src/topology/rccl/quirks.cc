#include "topology/rccl/quirks.h"

#include <algorithm>
#include <cstdlib>

namespace ringside::topology::rccl {
namespace {

// The pairs of GPU and port whose bus ids are `distance` apart, if every GPU has one.
std::vector<std::pair<int, int>> pairs_at(const View& view, BusId distance) {
  std::vector<std::pair<int, int>> pairs;
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    const std::size_t before = pairs.size();
    for (std::size_t port = 0; port < view.ports.size(); ++port) {
      if (std::abs(view.gpu_part(gpu).bus - view.port_part(port).bus) == distance) {
        pairs.emplace_back(gpu, port);
      }
    }
    if (pairs.size() == before) return {};
  }
  return pairs;
}

// The CPU two links above a vertex, or -1.
int cpu_two_links_above(const Hardware& hardware, int vertex) {
  for (const int first : hardware.vertices[vertex].links) {
    const int middle = hardware.links[first].to;
    if (hardware.vertices[middle].kind == Vertex::Kind::kGpu) continue;
    for (const int second : hardware.vertices[middle].links) {
      const int end = hardware.links[second].to;
      if (hardware.vertices[end].kind == Vertex::Kind::kCpu) return end;
    }
  }
  return -1;
}

}  // namespace

bool is_gfx942(const View& view) { return view.gpu(0).gfx.starts_with("gfx942"); }

bool is_gfx950(const View& view) { return view.gpu(0).gfx.starts_with("gfx950"); }

bool is_gfx120x(const View& view) { return view.gpu(0).gfx.starts_with("gfx120"); }

bool is_rome_or_milan(const Cpu& cpu) {
  return cpu.maker == CpuMaker::kAmd &&
         ((cpu.family == 143 && cpu.model >= 49) || cpu.family == 175);
}

bool is_one_hive(const View& view, int most_between) {
  for (int start = 0; start < view.size(); ++start) {
    std::vector<int> distance(view.size(), -1);
    distance[start] = 0;
    std::vector<int> reached = {start};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const int gpu = reached[next];
      for (int peer = 0; peer < view.size() && distance[gpu] <= most_between; ++peer) {
        const Path& path = view.gpu_to_gpu[gpu][peer];
        // RCCL 2.30 counts a path through another GPU as one step.
        const bool is_step = view.rules().has_nvb ? path.type == PathType::kNvl : path.hops == 1;
        if (distance[peer] >= 0 || !is_step) continue;
        distance[peer] = distance[gpu] + 1;
        reached.push_back(peer);
      }
    }
    if (std::ssize(reached) < view.size()) return false;
  }
  return true;
}

int quadrant_of(const Part& part) { return std::max<BusId>(part.bus, 0) >> 16 & 0xf; }

bool share_rome_quadrant(const View& view, int gpu, int port) {
  const Hardware& hardware = *view.hardware;
  if (!is_rome_or_milan(hardware.first_cpu())) return false;
  int cpu = cpu_two_links_above(hardware, view.gpus[gpu]);
  // RCCL 2.30 counts the hop from a rank to its GPU as one of the two.
  if (view.rules().separates_rank_from_device) {
    cpu = view.gpu_to_cpu[gpu].links.size() == 1 ? hardware.vertices[view.gpus[gpu]].cpu : -1;
  }
  return cpu >= 0 && cpu == cpu_two_links_above(hardware, view.ports[port]) &&
         quadrant_of(view.gpu_part(gpu)) == quadrant_of(view.port_part(port));
}

void pair_by_bus_id(View& view) {
  // A file does not name its hypervisor; like topo_expl, we go by the bus ids alone.
  const bool is_whole_node = view.size() == 8 && view.ports.size() == 8;
  if (view.hardware->first_cpu().maker != CpuMaker::kIntel || !is_mi3xx(view) ||
      !(view.uses_network() || is_whole_node)) {
    return;
  }
  constexpr BusId kNextDomain = 0x100000;
  constexpr BusId kNextBus = 0x1000;
  constexpr BusId kAzureNicDomains = 0xff00000;
  for (const BusId distance : {kNextDomain, kNextBus, kAzureNicDomains}) {
    const std::vector<std::pair<int, int>> pairs = pairs_at(view, distance);
    for (const auto& [gpu, port] : pairs) view.gpu_to_port[gpu][port].type = PathType::kPxb;
    if (!pairs.empty()) return;
  }
}

bool uses_pxn(const View& view) {
  return view.context->settings.pxn.value_or(is_mi3xx(view) &&
                                             view.context->ranks >= (is_gfx942(view) ? 64 : 32));
}

std::vector<int> fastest_ports_of_each_card(const Hardware& hardware) {
  std::vector<int> kept = hardware.ports;
  std::erase_if(kept, [&](int vertex) {
    const Port& port = hardware.port(vertex);
    return std::ranges::any_of(hardware.ports, [&](int other) {
      return hardware.port(other).guid == port.guid &&
             hardware.port(other).megabits > port.megabits;
    });
  });
  return kept;
}

bool drops_ports(const View& view) {
  if (view.uses_network() || view.ports.empty()) return false;
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    if (view.gpu_direct(gpu, view.ports_of(gpu).front(), true) != GpuDirect::kOn) return true;
  }
  return is_one_hive(view);
}

}  // namespace ringside::topology::rccl
