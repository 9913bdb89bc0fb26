// The order in which the search tries its options. It stops after a number of steps, so this order
// decides what it finds, and has to be the library's.
#pragma once

#include <vector>

#include "topology/search/capacity.h"

namespace ringside::topology {

// The GPUs' local NICs come first, and then any other within `limit`, nearest first.
std::vector<int> ports_to_try(const View& view, const std::vector<int>& gpus, PathType limit);

// The GPUs that a channel may enter from a port, beginning with the port's local GPU.
std::vector<int> first_gpus_to_try(const View& view, int port, int local_gpu);

// When the channel will next need a NIC.
enum class NicNeed { kNever, kAtNextGpu, kLater };

// The GPUs that may follow the last of `channel`, which has so far been through `visited`.
std::vector<int> next_gpus_to_try(const View& view, const ResidualCapacity& capacity,
                                  Pattern pattern, const Channel& channel,
                                  const std::vector<bool>& visited, NicNeed need);

}  // namespace ringside::topology
