#include "topology/hardware.h"

#include <algorithm>

namespace ringside::topology {
namespace {

// A Broadcom PEX switch shows itself as two levels of bridges, and runs at full speed across both.
bool are_one_switch(const PciIdentity& outer, const PciIdentity& inner) {
  constexpr int kBroadcom = 0x1000;
  constexpr int kGeneration4 = 0xc010;
  constexpr int kGeneration5 = 0xc030;
  const auto is = [](const PciIdentity& identity, int device, int role) {
    return identity.vendor == kBroadcom && identity.subsystem_vendor == kBroadcom &&
           identity.device == device && identity.subsystem_device >> 12 == role;
  };
  return (is(outer, kGeneration4, 0xa) && is(inner, kGeneration4, 0xa)) ||
         (is(outer, kGeneration5, 0) && is(inner, kGeneration5, 1));
}

}  // namespace

Hardware::Hardware(Machine arranged, const Rules& rules) : machine(std::move(arranged)) {
  for (const Part& part : machine.cpus) {
    cpus.push_back(add_vertex(Vertex::Kind::kCpu, &part));
    add_below(cpus.back(), part, false);
  }
  for (const int vertex : gpus) add_gpu_links(vertex);
  for (const Part* part : parts_of(machine)) {
    for (const BusId bus : part->sideways) {
      const int from = vertex_at(part->host, part->bus, Vertex::Kind::kBridge);
      const int to = vertex_at(part->host, bus, Vertex::Kind::kBridge);
      if (from >= 0 && to >= 0) connect(from, to, Link::Kind::kSideways, kUnlimited);
    }
  }
  for (const int from : cpus) {
    for (const int to : cpus) {
      if (from != to && host(from) == host(to)) {
        connect(from, to, Link::Kind::kSocket, socket_bandwidth(cpu(from), rules));
      }
    }
  }
  for (Vertex& vertex : vertices) {
    std::stable_sort(vertex.links.begin(), vertex.links.end(),
                     [&](int a, int b) { return links[a].bandwidth > links[b].bandwidth; });
  }
}

int Hardware::link_from(int vertex, Link::Kind kind) const {
  for (const int link : vertices[vertex].links) {
    if (links[link].kind == kind) return link;
  }
  return -1;
}

std::string Hardware::name_of_vertex(int vertex) const {
  const Vertex& it = vertices[vertex];
  if (it.part == nullptr) return "the NVSwitch";
  return (it.port != nullptr ? it.port->name : name_of(*it.part)) + host_suffix(machine, *it.part);
}

int Hardware::add_vertex(Vertex::Kind kind, const Part* part, const Port* port) {
  const bool is_below_cpu = part != nullptr && kind != Vertex::Kind::kCpu;
  vertices.push_back({kind, part, port, is_below_cpu ? cpus.back() : -1, {}});
  return vertices.size() - 1;
}

void Hardware::add_below(int above, const Part& parent, bool may_absorb) {
  for (const Part& part : parent.parts) {
    if (may_absorb && are_one_switch(parent.identity, part.identity)) {
      by_address_.emplace(std::pair(part.host, part.bus), above);
      add_below(above, part, false);
      continue;
    }
    if (const int outer = absorbing_switch(part); outer >= 0) {
      connect_both_ways(outer, above, Link::Kind::kPci, part.link.bandwidth());
      add_below(outer, part, false);
      continue;
    }
    const Vertex::Kind kind = part.gpu             ? Vertex::Kind::kGpu
                              : part.ports.empty() ? Vertex::Kind::kBridge
                                                   : Vertex::Kind::kNic;
    const int vertex = add_vertex(kind, &part);
    by_address_.emplace(std::pair(part.host, part.bus), vertex);
    connect_both_ways(vertex, above, Link::Kind::kPci,
                      part.bus == kNoBus ? kUnlimited : part.link.bandwidth());
    if (part.gpu) gpus.push_back(vertex);
    for (const Port& port : part.ports) {
      ports.push_back(add_vertex(Vertex::Kind::kPort, &part, &port));
      connect_both_ways(vertex, ports.back(), Link::Kind::kPort, port.bandwidth());
    }
    add_below(vertex, part, true);
  }
}

// The libraries also fold a Broadcom switch into an earlier one that has a <pcilink> to it, if
// their ids are those of an outer and an inner level. Its real inner level then stays separate.
int Hardware::absorbing_switch(const Part& part) const {
  for (int vertex = 0; vertex < std::ssize(vertices); ++vertex) {
    const Part& other = *vertices[vertex].part;
    if (other.host == part.host && std::ranges::count(other.sideways, part.bus) > 0 &&
        are_one_switch(other.identity, part.identity)) {
      return vertex;
    }
  }
  return -1;
}

void Hardware::add_gpu_links(int gpu_vertex) {
  const Gpu& it = gpu(gpu_vertex);
  for (const FabricLink& link : it.fabric) {
    const float bandwidth = static_cast<float>(link.count) * fabric_bandwidth(it);
    if (link.target == FabricLink::Target::kGpu) {
      // The peer's own entry adds the reverse link.
      const int peer = vertex_at(host(gpu_vertex), link.peer, Vertex::Kind::kGpu);
      if (peer >= 0) connect(gpu_vertex, peer, Link::Kind::kFabric, bandwidth);
    } else if (link.target == FabricLink::Target::kCpu) {
      connect_both_ways(gpu_vertex, vertices[gpu_vertex].cpu, Link::Kind::kFabric, bandwidth);
    } else {
      if (fabric_switch < 0) fabric_switch = add_vertex(Vertex::Kind::kFabricSwitch, nullptr);
      connect_both_ways(gpu_vertex, fabric_switch, Link::Kind::kFabric, bandwidth);
    }
  }
  if (it.c2c_bandwidth > 0) {
    connect_both_ways(gpu_vertex, vertices[gpu_vertex].cpu, Link::Kind::kC2c, it.c2c_bandwidth);
  }
}

// Parallel links of a kind are one link of their summed capacity.
void Hardware::connect(int from, int to, Link::Kind kind, float bandwidth) {
  const auto find = [&](int a, int b) {
    for (const int link : vertices[a].links) {
      if (links[link].to == b && links[link].kind == kind) return link;
    }
    return -1;
  };
  if (const int parallel = find(from, to); parallel >= 0) {
    links[parallel].bandwidth += bandwidth;
    return;
  }
  const int reverse = find(to, from);
  if (reverse >= 0) links[reverse].reverse = links.size();
  vertices[from].links.push_back(links.size());
  links.push_back({kind, from, to, bandwidth, reverse});
}

void Hardware::connect_both_ways(int a, int b, Link::Kind kind, float bandwidth) {
  connect(a, b, kind, bandwidth);
  connect(b, a, kind, bandwidth);
}

int Hardware::vertex_at(int host, BusId bus, Vertex::Kind kind) const {
  const auto found = by_address_.find({host, bus});
  return found != by_address_.end() && vertices[found->second].kind == kind ? found->second : -1;
}

}  // namespace ringside::topology
