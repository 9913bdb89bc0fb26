// The NCCL_* and RCCL_* variables that change a library's decisions.
#pragma once

#include <array>
#include <bitset>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "topology/rules.h"

namespace ringside::topology {

using Variables = std::map<std::string, std::string>;

// By collective, the algorithms or protocols that a user allows, if they said.
using Allowed = std::array<std::optional<std::bitset<8>>, kCollectives.size()>;

inline bool is_set(const Allowed& allowed) { return allowed != Allowed{}; }

// Which of the algorithms in rccl/shortcuts.h are on. The defaults are RCCL 2.28's.
struct Shortcuts {
  bool dda = false;
  bool hierarchical_all_gather = false;
  bool direct_all_gather = true;
  bool direct_reduce_scatter = false;
};

struct Settings {
  Allowed algorithms;
  Allowed protocols;
  std::optional<int> min_channels;
  std::optional<int> max_channels;
  std::optional<PathType> p2p_level;
  std::optional<PathType> gpu_direct_level;
  std::optional<bool> pxn;
  std::optional<bool> network_inside_host;
  CrossNic cross_nic = CrossNic::kIfFaster;
  bool shared_memory = true;
  bool nvls = true;
  bool merge_ports = true;
  std::string graph_file;
  // RCCL only.
  std::string rings;
  bool recognise_machines = true;
  bool reverse_odd_nodes = true;
  bool p2p_is_disabled = false;  // RCCL tells NCCL_P2P_DISABLE from a P2P level of LOC.
  Shortcuts shortcuts;

  Variables used;
  Variables ignored;                     // The reason, by the variable's name.
  std::vector<std::string> misreadings;  // Says where the library takes a value for another.

  bool allows(Collective collective, Algorithm algorithm) const {
    const auto& list = algorithms[index_of(collective)];
    return !list || (*list)[index_of(algorithm)];
  }
  bool allows(Collective collective, Protocol protocol) const {
    const auto& list = protocols[index_of(collective)];
    return !list || (*list)[index_of(protocol)];
  }
};

// Throws on a value that would make the library fail. One that it ignores goes in `ignored`.
Settings read_settings(const Variables& variables, const Rules& rules);

}  // namespace ringside::topology
