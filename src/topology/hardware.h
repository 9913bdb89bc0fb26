// The hardware as a graph: devices are vertices, and each directed link has a bandwidth.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "topology/machine.h"
#include "topology/rules.h"

namespace ringside::topology {

// GB/s of a link that limits nothing.
inline constexpr float kUnlimited = 5000;

struct Vertex {
  enum class Kind { kCpu, kBridge, kGpu, kNic, kPort, kFabricSwitch };
  Kind kind;
  const Part* part = nullptr;  // Null for the NVSwitch, since one vertex stands for all.
  const Port* port = nullptr;
  int cpu = -1;            // The CPU above it.
  std::vector<int> links;  // Outgoing, widest first.
};

struct Link {
  enum class Kind { kSideways, kFabric, kC2c, kPci, kSocket, kPort };
  Kind kind;
  int from;
  int to;
  float bandwidth;
  int reverse = -1;  // A file may list an NVLink at one end only.
};

class Hardware {
 public:
  Hardware(Machine arranged, const Rules& rules);
  Hardware(const Hardware&) = delete;
  Hardware& operator=(const Hardware&) = delete;

  const Gpu& gpu(int vertex) const { return *vertices[vertex].part->gpu; }
  const Port& port(int vertex) const { return *vertices[vertex].port; }
  const Cpu& cpu(int vertex) const { return vertices[vertex].part->cpu; }
  bool is_gpu(int vertex) const { return vertices[vertex].kind == Vertex::Kind::kGpu; }
  int host(int vertex) const { return vertices[vertex].part->host; }
  // The libraries take the first CPU to stand for all.
  const Cpu& first_cpu() const { return cpu(cpus.front()); }
  // The link of that kind out of `vertex`, or -1.
  int link_from(int vertex, Link::Kind kind) const;
  std::string name_of_vertex(int vertex) const;

  const Machine machine;
  std::vector<Vertex> vertices;
  std::vector<Link> links;
  // These hold vertices, in the machine's order.
  std::vector<int> cpus;
  std::vector<int> gpus;
  std::vector<int> ports;
  int fabric_switch = -1;

 private:
  int add_vertex(Vertex::Kind kind, const Part* part, const Port* port = nullptr);
  void add_below(int above, const Part& parent, bool may_absorb);
  int absorbing_switch(const Part& part) const;
  void add_gpu_links(int gpu_vertex);
  void connect(int from, int to, Link::Kind kind, float bandwidth);
  void connect_both_ways(int a, int b, Link::Kind kind, float bandwidth);
  int vertex_at(int host, BusId bus, Vertex::Kind kind) const;

  std::map<std::pair<int, BusId>, int> by_address_;
};

}  // namespace ringside::topology
