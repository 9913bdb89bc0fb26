// The order in which the search tries its options. It stops after a number of steps, so this order
// decides what it finds, and has to be the library's.
#pragma once

#include <vector>

#include "topology/search/capacity.h"

namespace ringside::topology {

// The GPUs' own ports first, and then any other within `reach`, nearest first.
std::vector<int> ports_to_try(const View& view, const std::vector<int>& gpus, PathType reach);

// The GPUs that a channel may enter from a port, its owner first.
std::vector<int> first_gpus_to_try(const View& view, int port, int owner);

// When the channel will next need a NIC.
enum class NicNeed { kNever, kAtNextGpu, kLater };

// The GPUs that may follow the last of `channel`, which has so far been through `visited`.
std::vector<int> next_gpus_to_try(const View& view, const Ledger& ledger, Pattern pattern,
                                  const Channel& channel, const std::vector<bool>& visited,
                                  NicNeed need);

}  // namespace ringside::topology
