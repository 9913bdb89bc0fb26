// The topology of one node as the library holds it: the GPUs, the NICs, and the paths between them
// after P2P, GPUDirect and PXN are applied. Here a GPU or port is an index into `gpus` or `ports`.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "topology/paths.h"
#include "topology/settings.h"

namespace ringside::topology {

// What holds for the whole job.
struct Context {
  Rules rules;
  Settings settings;
  bool peer_access = true;  // Whether the driver gives GPUs access to each other.
  int ranks = 0;
};

enum class Transport { kP2p, kShm, kNet };

// Why data between a GPU and a NIC is staged in host memory, if it is.
enum class GpuDirect { kOn, kNotInNic, kNotInGpu, kTooFar, kOldGpuSending };

template <class Cell>
using Table = std::vector<std::vector<Cell>>;

struct View {
  std::shared_ptr<const Context> context;
  std::shared_ptr<const Hardware> hardware;
  // These hold vertices, in the library's order, which breaks the search's ties.
  std::vector<int> gpus;
  std::vector<int> ports;

  Table<Path> gpu_to_gpu;
  Table<Transport> transport;
  Table<Path> gpu_to_port;
  Table<Path> port_to_gpu;
  std::vector<Path> gpu_to_switch;
  std::vector<Path> switch_to_gpu;
  std::vector<Path> gpu_to_cpu;
  // NCCL logs these as maxBw and totalBw: the widest path that a channel could start on, and the
  // most that one GPU can send.
  float widest_path = 0;
  float gpu_bandwidth = 0;

  int size() const { return gpus.size(); }
  const Rules& rules() const { return context->rules; }
  const Gpu& gpu(int index) const { return hardware->gpu(gpus[index]); }
  const Port& port(int index) const { return hardware->port(ports[index]); }
  const Part& gpu_part(int index) const { return *hardware->vertices[gpus[index]].part; }
  const Part& port_part(int index) const { return *hardware->vertices[ports[index]].part; }
  // The vertices of the GPUs that the library counts. NCCL 2.30 counts those of other groups too.
  const std::vector<int>& devices() const {
    return rules().separates_rank_from_device ? hardware->gpus : gpus;
  }
  bool has_switch() const { return hardware->fabric_switch >= 0; }

  // Whether the job has ranks outside this group.
  bool uses_network() const { return size() < context->ranks; }
  bool searches_with_nics() const {
    return rules().searches_with_idle_nics ? !ports.empty() : uses_network();
  }
  int lowest_capability() const;
  int highest_capability() const;

  // A GPU's local NICs, which its channels use in rotation.
  std::vector<int> ports_of(int gpu) const;
  // The GPU whose rotation reaches this port first, or -1 if it is in none.
  int local_gpu_of(int port) const;
  // The same for every port, and much faster than asking for each.
  std::vector<int> local_gpus() const;
  GpuDirect gpu_direct(int gpu, int port, bool is_sending) const;
  PathType gpu_direct_level(int gpu, int port) const;
  // The type of the path from a port to a GPU. RCCL's pairing by bus id makes only the opposite
  // path PXB, so that path is consulted too.
  PathType entry_type(int port, int gpu) const;
  bool are_one_port(int a, int b) const;

  // The output lists devices in these orders, which differ from the library's.
  std::vector<int> gpus_by_rank() const;
  std::vector<int> first_hosts_ports_by_dev() const;
};

// Returns the indexes of the widest paths, and among those only the ones of the nearest type.
std::vector<int> best_paths(std::span<const Path> paths);

// The nearest and farthest types in a table. The path of a GPU to itself does not count.
struct TypeRange {
  PathType nearest = PathType::kSys;
  PathType farthest = PathType::kLoc;
};
TypeRange type_range(const Table<Path>& paths, bool skip_diagonal);

}  // namespace ringside::topology
