// RCCL's eight tuning tables. A matched model or the GPU's architecture picks one.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "topology/cost/tuning.h"
#include "topology/rules.h"

namespace ringside::topology::rccl {

// On several nodes these limits override the cost model. They are bytes per rank, except that
// AllReduce counts the whole buffer.
struct ProtocolLimits {
  std::uint64_t ll_up_to = 0;
  std::uint64_t ll128_above = 0;
  std::uint64_t ll128_up_to = 0;
};

// The channel count for sizes per rank above the previous step's and up to `up_to` bytes. A count
// of 0 leaves the usual count in place.
struct ChannelStep {
  std::uint64_t up_to;
  int channels;
};

struct Tuning {
  HopLatencies latency;
  // The share of a graph's bandwidth that an algorithm and protocol reach.
  TreeAndRing efficiency_to_two_nodes;
  TreeAndRing efficiency_beyond;
  // By protocol, a further percentage at 64 B, 128 B and so on. The last holds for larger sizes.
  std::array<std::string_view, 3> tree_percent;
  std::array<std::string_view, 3> ring_percent;
  std::array<ProtocolLimits, kCollectives.size()> protocol_limits = {};
  std::span<const ChannelStep> all_gather_steps = {};
  std::span<const ChannelStep> reduce_scatter_steps = {};
};

Tuning tuning(int index, const Rules& rules);

}  // namespace ringside::topology::rccl
