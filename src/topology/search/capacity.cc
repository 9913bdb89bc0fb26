#include "topology/search/capacity.h"

#include <algorithm>
#include <cmath>

namespace ringside::topology {
namespace {

constexpr double kUnitsPerGigabyte = 1000.0 * kFullWeight;

std::int64_t megabytes(float bandwidth) { return std::llround(bandwidth * 1e3); }

Demand demand_of(const Hardware& hardware, const Path& path) {
  if (path.links.empty()) return {};
  const auto is_cpu = [&](int vertex, CpuMaker maker) {
    return hardware.vertices[vertex].kind == Vertex::Kind::kCpu &&
           hardware.cpu(vertex).maker == maker;
  };
  const auto is_gpu = [&](int vertex) {
    return hardware.vertices[vertex].kind == Vertex::Kind::kGpu;
  };
  const bool starts_at_gpu = is_gpu(hardware.links[path.links.front()].from);
  // The libraries rate a GPU's traffic through an Intel CPU a fifth higher on PCIe, since the CPU
  // splits it into smaller packets.
  const bool is_split = starts_at_gpu && path.type == PathType::kPhb &&
                        std::ranges::any_of(path.links, [&](int link) {
                          return is_cpu(hardware.links[link].to, CpuMaker::kIntel);
                        });
  Demand demand;
  for (const int index : path.links) {
    const Link& link = hardware.links[index];
    const int weight =
        is_split && link.kind == Link::Kind::kPci ? kFullWeight * 6 / 5 : kFullWeight;
    demand.push_back({index, weight});
    // Writes from a NIC to a GPU before Ampere, and from a GPU to a POWER CPU, also load the
    // reverse link.
    if (!starts_at_gpu && is_gpu(link.to) && capability_of(hardware.gpu(link.to)) < 80) {
      demand.push_back({link.reverse, weight / 8});
    } else if (link.kind == Link::Kind::kFabric && is_cpu(link.to, CpuMaker::kPower)) {
      demand.push_back({link.reverse, weight});
    }
  }
  return demand;
}

Table<Demand> demands_of(const Hardware& hardware, const Table<Path>& paths) {
  Table<Demand> table;
  for (const std::vector<Path>& row : paths) {
    table.emplace_back();
    for (const Path& path : row) table.back().push_back(demand_of(hardware, path));
  }
  return table;
}

}  // namespace

Demands::Demands(const View& view)
    : gpu_to_gpu(demands_of(*view.hardware, view.gpu_to_gpu)),
      gpu_to_port(demands_of(*view.hardware, view.gpu_to_port)),
      port_to_gpu(demands_of(*view.hardware, view.port_to_gpu)) {
  const auto add_exchange = [&](Demand& sum, int gpu) {
    for (const Path* path : {&view.gpu_to_switch[gpu], &view.switch_to_gpu[gpu]}) {
      const Demand part = demand_of(*view.hardware, *path);
      sum.insert(sum.end(), part.begin(), part.end());
    }
  };
  if (!view.has_switch()) return;
  Demand everyone;
  for (int gpu = 0; gpu < view.size(); ++gpu) add_exchange(everyone, gpu);
  for (int head = 0; head < view.size(); ++head) {
    add_exchange(multicast.emplace_back(everyone), head);
  }
}

ResidualCapacity::ResidualCapacity(const Hardware& hardware) {
  for (const Link& link : hardware.links) left_.push_back(megabytes(link.bandwidth) * kFullWeight);
}

bool ResidualCapacity::has_room(int link, float bandwidth) const {
  return left_[link] >= megabytes(bandwidth) * kFullWeight;
}

bool ResidualCapacity::reserve(const Demand& demand, float bandwidth) {
  const std::int64_t rate = megabytes(bandwidth);
  bool fits = true;
  for (const LinkDemand& part : demand) {
    left_[part.link] -= rate * part.weight;
    fits = fits && left_[part.link] >= 0;
  }
  if (!fits) release(demand, bandwidth);
  return fits;
}

void ResidualCapacity::release(const Demand& demand, float bandwidth) {
  const std::int64_t rate = megabytes(bandwidth);
  for (const LinkDemand& part : demand) left_[part.link] += rate * part.weight;
}

double ResidualCapacity::left(int link) const { return left_[link] / kUnitsPerGigabyte; }

std::vector<double> link_loads(const View& view, const Graph& graph) {
  std::vector<double> loads(view.hardware->links.size());
  const auto add = [&](const Path& path, double bandwidth) {
    for (const LinkDemand& part : demand_of(*view.hardware, path)) {
      loads[part.link] += bandwidth * part.weight / kFullWeight;
    }
  };
  const Terms& terms = graph.terms;
  for (const Channel& channel : graph.channels) {
    const std::vector<int>& gpus = channel.gpus;
    for (std::size_t next = 1; next < gpus.size(); ++next) {
      add(view.gpu_to_gpu[gpus[next - 1]][gpus[next]], terms.intra_bandwidth);
    }
    if (!view.uses_network()) {
      if (terms.pattern == Pattern::kRing) {
        add(view.gpu_to_gpu[gpus.back()][gpus.front()], terms.intra_bandwidth);
      }
      continue;
    }
    add(view.port_to_gpu[channel.entry][gpus.front()], terms.inter_bandwidth);
    const int second = gpus[std::min<std::size_t>(1, gpus.size() - 1)];
    const std::vector<int> senders = terms.pattern == Pattern::kRing   ? std::vector{gpus.back()}
                                     : terms.pattern == Pattern::kTree ? std::vector{gpus.front()}
                                     : terms.pattern == Pattern::kSplitTree
                                         ? std::vector{second}
                                         : std::vector{gpus.front(), second};
    for (const int gpu : senders) {
      add(view.gpu_to_port[gpu][channel.exit], terms.inter_bandwidth / senders.size());
    }
  }
  return loads;
}

double peak_utilisation(const View& view, const Graph& graph) {
  const std::vector<double> loads = link_loads(view, graph);
  double peak = 0;
  for (std::size_t link = 0; link < loads.size(); ++link) {
    if (loads[link] > 0) peak = std::max(peak, loads[link] / view.hardware->links[link].bandwidth);
  }
  return peak;
}

}  // namespace ringside::topology
