#include "topology/view.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <numeric>

#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

// Reversing the bits sends consecutive GPUs to distant NICs. It needs a power of two for `count`.
int reversed_index(unsigned number, unsigned count) {
  if (!std::has_single_bit(count)) return number % count;
  unsigned reversed = 0;
  for (unsigned left = count; left > 1; left /= 2, number /= 2) {
    reversed = reversed * 2 + number % 2;
  }
  return reversed;
}

template <class Key>
std::vector<int> indexes_by(int count, Key key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, key);
  return order;
}

template <class ShareOf>
int first_user(const View& view, int port, ShareOf share_of) {
  int local_gpu = -1;
  std::ptrdiff_t soonest = INT_MAX;
  for (const int gpu : best_paths(view.port_to_gpu[port])) {
    const std::vector<int>& share = share_of(gpu);
    const auto turn = std::ranges::find(share, port);
    if (turn != share.end() && turn - share.begin() < soonest) {
      soonest = turn - share.begin();
      local_gpu = gpu;
    }
  }
  return local_gpu;
}

}  // namespace

int View::lowest_capability() const {
  int lowest = INT_MAX;
  for (const int vertex : gpus) lowest = std::min(lowest, capability_of(hardware->gpu(vertex)));
  return lowest;
}

int View::highest_capability() const {
  int highest = 0;
  for (const int vertex : gpus) highest = std::max(highest, capability_of(hardware->gpu(vertex)));
  return highest;
}

std::vector<int> View::ports_of(int gpu) const {
  const std::vector<int> near = best_paths(gpu_to_port[gpu]);
  if (near.empty()) return {};
  const int neighbours = best_paths(port_to_gpu[near.front()]).size();
  const int dev = this->gpu(gpu).dev;
  const int first =
      reversed_index(rules().numbers_gpus_among_neighbours ? dev % neighbours : dev, near.size());
  std::vector<int> share((near.size() + neighbours - 1) / neighbours);
  for (std::size_t turn = 0; turn < share.size(); ++turn) {
    share[turn] = near[(first + turn) % near.size()];
  }
  return share;
}

int View::local_gpu_of(int port) const {
  return first_user(*this, port, [&](int gpu) { return ports_of(gpu); });
}

std::vector<int> View::local_gpus() const {
  Table<int> shares(size());
  for (int gpu = 0; gpu < size(); ++gpu) shares[gpu] = ports_of(gpu);
  const auto share_of = [&](int gpu) -> const std::vector<int>& { return shares[gpu]; };
  std::vector<int> all(ports.size());
  for (int port = 0; port < std::ssize(ports); ++port) {
    all[port] = first_user(*this, port, share_of);
  }
  return all;
}

PathType View::gpu_direct_level(int gpu, int port) const {
  if (context->settings.gpu_direct_level) return *context->settings.gpu_direct_level;
  const bool is_exempt = rules().is_rccl() && rccl::share_rome_quadrant(*this, gpu, port);
  return is_exempt ? PathType::kPhb : rules().gpu_direct_level;
}

GpuDirect View::gpu_direct(int gpu, int port, bool is_sending) const {
  if (!this->port(port).gpu_direct) return GpuDirect::kNotInNic;
  if (!this->gpu(gpu).gpu_direct) return GpuDirect::kNotInGpu;
  // Without NVLinks, the NIC's reads would share PCIe with the traffic between GPUs.
  const auto is_fabric = [](const Path& path) { return path.type == PathType::kNvl; };
  if (is_sending && !rules().old_gpus_send_directly && this->gpu(gpu).sm < 80 && size() > 1 &&
      std::ranges::none_of(gpu_to_gpu[gpu], is_fabric)) {
    return GpuDirect::kOldGpuSending;
  }
  const Path& path = gpu_to_port[gpu][port];
  PathType distance = path.type == PathType::kPxn ? gpu_to_port[path.relay][port].type : path.type;
  if (distance == PathType::kP2c) distance = rules().c2c_gpu_direct_distance;
  return distance <= gpu_direct_level(gpu, port) ? GpuDirect::kOn : GpuDirect::kTooFar;
}

PathType View::entry_type(int port, int gpu) const {
  const PathType out = gpu_to_port[gpu][port].type;
  return out == PathType::kPxb ? out : port_to_gpu[port][gpu].type;
}

bool View::are_one_port(int a, int b) const {
  return port(a).guid == port(b).guid && port(a).number == port(b).number &&
         port_part(a).host == port_part(b).host;
}

std::vector<int> View::gpus_by_rank() const {
  return indexes_by(size(), [&](int index) { return gpu(index).rank; });
}

std::vector<int> View::first_hosts_ports_by_dev() const {
  std::vector<int> order = indexes_by(ports.size(), [&](int index) { return port(index).dev; });
  const int host = gpu_part(gpus_by_rank().front()).host;
  std::erase_if(order, [&](int index) { return port_part(index).host != host; });
  return order;
}

std::vector<int> best_paths(std::span<const Path> paths) {
  const auto distance = [](const Path& path) { return std::pair(-path.bandwidth, path.type); };
  std::vector<int> best;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    if (!best.empty() && distance(paths[index]) < distance(paths[best.front()])) best.clear();
    if (best.empty() || distance(paths[index]) == distance(paths[best.front()])) {
      best.push_back(index);
    }
  }
  return best;
}

TypeRange type_range(const Table<Path>& paths, bool skip_diagonal) {
  TypeRange range;
  for (std::size_t row = 0; row < paths.size(); ++row) {
    for (std::size_t column = 0; column < paths[row].size(); ++column) {
      if (skip_diagonal && row == column) continue;
      range.nearest = std::min(range.nearest, paths[row][column].type);
      range.farthest = std::max(range.farthest, paths[row][column].type);
    }
  }
  return range;
}

}  // namespace ringside::topology
