#include "topology/search/preferences.h"

#include <algorithm>
#include <array>

namespace ringside::topology {
namespace {

void add_once(std::vector<int>& list, int item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

// On an NVSwitch the library tries only the GPUs before and after this one in its list.
std::vector<int> neighbours_on_switch(int gpu, int count, Pattern pattern) {
  const int next = (gpu + 1) % count;
  const int previous = (gpu + count - 1) % count;
  if (next == previous || pattern == Pattern::kTree) return {next};
  return pattern == Pattern::kRing ? std::vector{previous, next} : std::vector{next, previous};
}

// Members are compared in order, and lower is better. The library compares whole GB/s.
struct SortKey {
  std::array<int, 3> to_nic{};   // Bandwidth from the NIC, PCIe bandwidth left, hops.
  std::array<int, 2> to_peer{};  // Bandwidth, hops.
  int turn = 0;
  int gpu = 0;

  auto operator<=>(const SortKey&) const = default;
};

int pci_bandwidth_left(const View& view, const ResidualCapacity& capacity, int gpu) {
  const int up = view.hardware->link_from(view.gpus[gpu], Link::Kind::kPci);
  return std::min(capacity.left(up), capacity.left(view.hardware->links[up].reverse));
}

}  // namespace

std::vector<int> ports_to_try(const View& view, const std::vector<int>& gpus, PathType limit) {
  // Across several hosts, every GPU's first port comes before any GPU's second.
  const bool takes_turns = view.hardware->host(view.hardware->cpus.back()) > 0 &&
                           (view.rules().scatters_nics_without_cross_nic ||
                            view.context->settings.cross_nic != CrossNic::kNever);
  std::vector<std::pair<int, int>> own;
  for (const int gpu : gpus) {
    int turn = 0;
    for (const int port : view.ports_of(gpu)) own.emplace_back(takes_turns ? turn++ : 0, port);
  }
  std::ranges::stable_sort(own, {}, &std::pair<int, int>::first);
  std::vector<int> ports;
  for (const auto& entry : own) add_once(ports, entry.second);

  const int considered = std::min<int>(view.ports.size(), view.rules().max_channels);
  for (int type = 0; type <= index_of(limit); ++type) {
    for (const int gpu : gpus) {
      for (int port = 0; port < considered; ++port) {
        if (view.gpu_to_port[gpu][port].type == PathType{type}) add_once(ports, port);
      }
    }
  }
  return ports;
}

std::vector<int> first_gpus_to_try(const View& view, int port, int local_gpu) {
  std::vector<int> gpus;
  if (local_gpu >= 0) gpus.push_back(local_gpu);
  for (const int gpu : best_paths(view.port_to_gpu[port])) add_once(gpus, gpu);
  return gpus;
}

std::vector<int> next_gpus_to_try(const View& view, const ResidualCapacity& capacity,
                                  Pattern pattern, const Channel& channel,
                                  const std::vector<bool>& visited, NicNeed need) {
  const int from = channel.gpus.back();
  if (view.has_switch()) {
    std::vector<int> neighbours = neighbours_on_switch(from, view.size(), pattern);
    std::erase_if(neighbours, [&](int gpu) { return visited[gpu]; });
    return neighbours;
  }
  std::vector<SortKey> keys;
  keys.reserve(view.size() - channel.gpus.size());
  for (int turn = 1; turn < view.size(); ++turn) {
    const int gpu = (from + turn) % view.size();
    const Path& path = view.gpu_to_gpu[from][gpu];
    if (visited[gpu] || path.hops == 0) continue;
    SortKey key{
        .to_peer = {-static_cast<int>(path.bandwidth), path.hops}, .turn = turn, .gpu = gpu};
    if (need != NicNeed::kNever) {
      const Path& from_nic = view.port_to_gpu[channel.entry][gpu];
      key.to_nic = {-static_cast<int>(from_nic.bandwidth), -pci_bandwidth_left(view, capacity, gpu),
                    from_nic.hops};
    }
    keys.push_back(key);
  }
  std::sort(keys.begin(), keys.end());
  // If all peers are equally good, those near the NIC go last, where the ring leaves the node.
  const auto is_alike = [&](const SortKey& key) { return key.to_peer == keys.front().to_peer; };
  if (need == NicNeed::kLater && std::ranges::all_of(keys, is_alike)) {
    std::ranges::reverse(keys);
  }
  std::vector<int> gpus(keys.size());
  std::ranges::transform(keys, gpus.begin(), &SortKey::gpu);
  return gpus;
}

}  // namespace ringside::topology
