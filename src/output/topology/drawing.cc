#include "output/topology/drawing.h"

#include <fmt/format.h>

#include <map>

#include "output/topology/columns.h"
#include "topology/connections.h"

namespace ringside::topology {
namespace {

class Drafter {
 public:
  explicit Drafter(Drawing& drawing) : drawing_(drawing) {}

  void add_host(const Machine& machine, int host) {
    for (const Part& cpu : machine.cpus) {
      if (cpu.host == host) add(cpu, -1, kUnlimited);
    }
    for (const auto& [part, box] : box_of_) {
      if (part->gpu) add_fabric(*part->gpu, box);
    }
    std::ranges::sort(drawing_.fabric_lines, {},
                      [](const Drawing::FabricLine& line) { return std::pair(line.a, line.b); });
  }

  void add_ring(const Cluster& cluster, const Node& node, int channel) {
    const View& view = cluster.plans[node.plan].view;
    const auto is_ours = [&](const Edge::End& end) {
      return end.view == &view && end.rank - view.gpu(end.gpu).rank == node.first_rank;
    };
    const auto gpu_box = [&](const Edge::End& end) { return box_of(view.gpu_part(end.gpu)); };
    std::vector<Edge> edges = ring_edges(cluster, channel);
    // Begin where the ring comes into the node.
    const auto is_elsewhere = [&](const Edge& edge) { return !is_ours(edge.from); };
    std::rotate(edges.begin(), std::ranges::find_if(edges, is_elsewhere), edges.end());
    for (const Edge& edge : edges) {
      if (is_ours(edge.from) && box_of_.contains(&view.gpu_part(edge.from.gpu))) {
        drawing_.ranks.push_back(view.gpu(edge.from.gpu).rank);
      }
      if (edge.transport != Transport::kNet || cluster.node_count() == 1) {
        if (is_ours(edge.from)) {
          add_hop(gpu_box(edge.from), gpu_box(edge.to),
                  edge.transport == Transport::kP2p ? "" : describe(edge));
        }
        continue;
      }
      if (is_ours(edge.to)) {
        add_hop(-1, box_of(view.port_part(edge.to.port)), "in");
        add_hop(box_of(view.port_part(edge.to.port)), gpu_box(edge.to), "");
      }
      if (is_ours(edge.from)) {
        const int relay = view.gpu_to_port[edge.from.gpu][edge.from.port].relay;
        add_hop(gpu_box(edge.from), box_of(view.port_part(edge.from.port)),
                relay >= 0 ? "PXN" : "");
        add_hop(box_of(view.port_part(edge.from.port)), -1, "out");
      }
    }
  }

 private:
  int box_of(const Part& part) const { return box_of_.contains(&part) ? box_of_.at(&part) : -1; }

  void add_hop(int from, int to, const std::string& label) {
    if (from != to) drawing_.ring.push_back({from, to, label});
  }

  // A bridge with one device below it adds nothing to the picture but its link's speed.
  void add(const Part& part, int parent, double narrowest) {
    if (part.bus != kNoBus) narrowest = std::min(narrowest, part.link.bandwidth());
    if (part.kind == Part::Kind::kBridge && part.parts.size() == 1) {
      return add(part.parts.front(), parent, narrowest);
    }
    Drawing::Box box{part.kind, name_of(part), "", parent,
                     narrowest < kUnlimited ? figure(narrowest) : ""};
    if (part.gpu) {
      box.note = architecture_of(*part.gpu);
      gpu_at_[part.bus] = drawing_.boxes.size();
      if (part.gpu->c2c_bandwidth > 0) box.uplink += " + C2C";
    } else if (!part.ports.empty()) {
      box.name = part.ports.front().name;
      box.note = fmt::format("{}{:g} Gb/s",
                             part.ports.size() > 1 ? fmt::format("{} x ", part.ports.size()) : "",
                             part.ports.front().megabits / 1000);
    } else if (part.kind != Part::Kind::kCpu) {
      box.name = box.name.substr(0, box.name.find(' '));
      box.note = part.bus == kNoBus ? "" : describe_bus_id(part.bus);
    }
    const int index = box_of_[&part] = drawing_.boxes.size();
    drawing_.boxes.push_back(box);
    for (const Part& below : part.parts) add(below, index, kUnlimited);
  }

  void add_fabric(const Gpu& gpu, int box) {
    for (const FabricLink& link : gpu.fabric) {
      if (link.target == FabricLink::Target::kSwitch) {
        drawing_.boxes[box].links_to_switch += link.count;
      }
      if (link.target == FabricLink::Target::kCpu) drawing_.boxes[box].uplink += " + NVLink";
      const auto peer = gpu_at_.find(link.peer);
      if (peer != gpu_at_.end() && peer->second > box && link.count > 0) {
        drawing_.fabric_lines.push_back({box, peer->second, link.count});
      }
    }
  }

  Drawing& drawing_;
  std::map<const Part*, int> box_of_;
  std::map<BusId, int> gpu_at_;
};

}  // namespace

Drawing draw(const Exploration& found) {
  Drawing drawing;
  drawing.title = found.title;
  Drafter drafter(drawing);
  if (!found.cluster) {
    drafter.add_host(found.machine, 0);
    drawing.ring_title =
        "A partial file: it places devices and does not describe them, so there is no ring.";
    return drawing;
  }
  const Cluster& cluster = found.shown();
  const Node& node = node_of(cluster, found.first_rank);
  const NodePlan& plan = cluster.plans[node.plan];
  const Machine& machine = plan.view.hardware->machine;
  drawing.title += fmt::format(" with {}", cluster.rules().name);
  drawing.fabric = cluster.rules().fabric;
  drafter.add_host(machine, gpus_of(machine)[found.first_rank - node.first_rank]->host);
  drafter.add_ring(cluster, node, found.channel);
  const Graph::Source source = plan.ring.source;
  drawing.ring_title =
      fmt::format("Ring {} of {}{}: {}", found.channel, cluster.channels.size(),
                  source == Graph::Source::kTable       ? ", in Ringside's order and not RCCL's"
                  : source == Graph::Source::kOptimizer ? ", optimized"
                                                        : "",
                  fmt::join(drawing.ranks, " "));
  return drawing;
}

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{letter})
                         : std::string(1, (letter & 0x80) != 0 ? '?' : letter);
  }
  return escaped;
}

}  // namespace ringside::topology
