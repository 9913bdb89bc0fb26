// What kernel events cost in /dev/shm.
#pragma once

#include "support/machine.h"

namespace ringside {

// Kernel events go through the proxy, so each rank of each communicator gets a pool of proxy
// operations in /dev/shm at its first call (ncclProxyOpsPool, some 34 MiB). The library ignores a
// failure to create it, and then crashes.
inline constexpr std::uint64_t kProxyPoolBytes = 48 * kMebibyte;
inline constexpr int kAssumedRanksPerNode = 8;
inline constexpr std::uint64_t kSharedMemoryReserve = 128 * kMebibyte;

}  // namespace ringside
