#include "report/topology/drawing.h"

#include <fmt/ranges.h>

#include <map>

#include "report/topology/columns.h"
#include "topology/advice/remarks.h"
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

  // Devices are matched by bus id, since a what-if numbers them afresh.
  void add_losses(const Machine& before, const Machine& now, int host) {
    std::map<std::string, double> megabits;
    for (const Part* part : parts_of(now)) {
      if (part->host != host) continue;
      for (const Port& port : part->ports) megabits[port.name] += port.megabits;
      if (part->link.share < 1) drawing_.changes.push_back("the link of " + name_of(*part));
    }
    const int old_host = gpus_of(before).front()->host;
    for (const Part* part : parts_of(before)) {
      if (part->host != old_host) continue;
      for (const Port& port : part->ports) {
        if (megabits[port.name] < port.megabits) drawing_.changes.push_back(port.name);
      }
      if (!part->gpu) continue;
      if (gpu_at_.contains(part->bus)) {
        add_lost_links(*part->gpu, gpu_at_.at(part->bus));
      } else {
        drawing_.changes.push_back("the GPU at " + describe_bus_id(part->bus));
      }
    }
  }

  // Returns the ranks in the ring's order, with their neighbours elsewhere in an NVLink domain.
  std::vector<std::string> add_ring(const Cluster& cluster, const Node& node, int channel) {
    const View& view = cluster.plans[node.plan].view;
    const auto gpu_box = [&](const Edge::End& end) {
      const bool is_in_node =
          end.view == &view && end.rank - view.gpu(end.gpu).rank == node.first_rank;
      return is_in_node ? box_of(view.gpu_part(end.gpu)) : -1;
    };
    const auto rank_of = [&](const Edge::End& end) {
      return std::to_string(view.gpu(end.gpu).rank);
    };
    std::vector<Edge> edges = ring_edges(cluster, channel);
    // Begin where the ring comes into the host.
    const auto is_elsewhere = [&](const Edge& edge) { return gpu_box(edge.from) < 0; };
    std::rotate(edges.begin(), std::ranges::find_if(edges, is_elsewhere), edges.end());
    std::vector<std::string> order;
    for (const Edge& edge : edges) {
      const int from = gpu_box(edge.from);
      const int to = gpu_box(edge.to);
      if (from < 0 && to < 0) continue;
      if (from >= 0) order.push_back(rank_of(edge.from));
      if (edge.transport == Transport::kNet && cluster.node_count() > 1) {
        if (to >= 0) add_way_in(box_of(view.port_part(edge.to.port)), to);
        if (from < 0) continue;
        const bool is_relayed = view.gpu_to_port[edge.from.gpu][edge.from.port].relay >= 0;
        add_way_out(from, box_of(view.port_part(edge.from.port)), is_relayed);
      } else if (from < 0) {
        order.push_back(fmt::format("({} >)", rank_of(edge.from)));
        drawing_.ring.push_back({from, to, "from " + rank_of(edge.from), true});
      } else if (to < 0) {
        order.push_back(fmt::format("(> {})", rank_of(edge.to)));
        drawing_.ring.push_back({from, to, "to " + rank_of(edge.to), true});
      } else {
        add_hop(from, to, edge.transport == Transport::kP2p ? "" : describe(edge));
      }
    }
    return order;
  }

 private:
  int box_of(const Part& part) const { return box_of_.contains(&part) ? box_of_.at(&part) : -1; }

  void add_hop(int from, int to, const std::string& label) {
    if (from != to) drawing_.ring.push_back({from, to, label});
  }

  // In an NVLink domain, the NIC may be another host's.
  void add_way_in(int nic, int gpu) {
    if (nic < 0) return drawing_.ring.push_back({-1, gpu, "in", true});
    add_hop(-1, nic, "in");
    add_hop(nic, gpu, "");
  }

  void add_way_out(int gpu, int nic, bool is_relayed) {
    if (nic < 0) return drawing_.ring.push_back({gpu, -1, "out", true});
    add_hop(gpu, nic, is_relayed ? "PXN" : "");
    add_hop(nic, -1, "out");
  }

  void add_lost_links(const Gpu& before, int box) {
    Drawing::Box& it = drawing_.boxes[box];
    std::map<int, double> had;
    for (const FabricLink& link : before.fabric) {
      if (link.target == FabricLink::Target::kSwitch) it.links_to_switch_before += link.count;
      const auto peer = gpu_at_.find(link.peer);
      if (peer != gpu_at_.end() && peer->second > box) had[peer->second] += link.count;
    }
    if (it.has_lost_links()) drawing_.changes.push_back(it.name + " to the switch");
    for (const auto& [peer, count] : had) {
      double left = 0;
      for (const Drawing::FabricLine& line : drawing_.fabric_lines) {
        left += line.a == box && line.b == peer ? line.count : 0;
      }
      if (left >= count) continue;
      drawing_.losses.push_back(
          {box, peer, left == 0 ? "removed" : fmt::format("at {:.0f}%", 100 * left / count)});
      drawing_.changes.push_back(fmt::format("{} to {}", it.name, drawing_.boxes[peer].name));
    }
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

std::string Drawing::Box::describe_links_to_switch() const {
  return has_lost_links() ? fmt::format("{:.3g} of {:g}", links_to_switch, links_to_switch_before)
                          : fmt::format("{:g}x", links_to_switch);
}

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
  const Part& first_gpu = *gpus_of(machine)[found.first_rank - node.first_rank];
  const auto is_elsewhere = [&](const Part& cpu) { return cpu.host != first_gpu.host; };
  if (std::ranges::any_of(machine.cpus, is_elsewhere)) {
    drawing.title += fmt::format(": host {} of an NVLink domain", first_gpu.host);
  } else if (cluster.plans.size() > 1) {
    drawing.title += fmt::format(": the node of rank {}", found.first_rank);
  }
  drafter.add_host(machine, first_gpu.host);
  if (found.unchanged) drafter.add_losses(*found.unchanged, *plan.machine, first_gpu.host);
  const std::vector<std::string> order = drafter.add_ring(cluster, node, found.channel);
  const Graph::Source source = plan.ring.source;
  drawing.ring_title =
      fmt::format("Ring {} of {}{}: {}", found.channel, cluster.channels.size(),
                  source == Graph::Source::kTable       ? ", in Ringside's order and not RCCL's"
                  : source == Graph::Source::kOptimizer ? ", optimized"
                                                        : "",
                  fmt::join(order, " "));
  return drawing;
}

std::string describe_changes(const Drawing& drawing) {
  return drawing.changes.empty() ? "" : "Removed or slowed: " + describe_names(drawing.changes);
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
