// The limits are from RCCL 2.28.3 and 2.30.4. NOTICE has their copyright and licence.
#include "topology/rccl/shortcuts.h"

#include <algorithm>

#include "topology/rccl/job_rules.h"
#include "topology/rccl/quirks.h"

namespace ringside::topology::rccl {
namespace {

constexpr std::uint64_t mebibytes(std::uint64_t count) { return count << 20; }

// DDA's kernels read the peers' memory in units of 16 bytes. Only a small AllReduce is not cut into
// a slice for each rank first.
bool fits_dda(const Cluster& cluster, Collective collective, std::uint64_t bytes) {
  const View& view = cluster.first().view;
  const bool is_whole = collective == Collective::kAllReduce && bytes <= mebibytes(1) / 4;
  return is_mi3xx(view) && cluster.node_count() == 1 && cluster.ranks() == 8 &&
         cluster.context->peer_access && !is_rooted(collective) &&
         bytes <= mebibytes(is_gfx942(view) ? 8 : 64) && bytes % (is_whole ? 16 : 8 * 16) == 0;
}

bool fits_hierarchical_all_gather(const Cluster& cluster, std::uint64_t bytes) {
  const int nodes = cluster.node_count();
  const auto is_like_first = [&](const NodePlan& plan) {
    return plan.view.size() == cluster.first().view.size();
  };
  return nodes >= 8 && bytes <= mebibytes(nodes < 16 ? 64 : 128) &&
         std::ranges::all_of(cluster.plans, is_like_first);
}

bool fits_direct_all_gather(const Cluster& cluster, std::uint64_t bytes) {
  const View& view = cluster.first().view;
  const int nodes = cluster.node_count();
  const int most = is_gfx942(view) ? 4 : nodes == 1 ? 8 : nodes < 64 ? 2 * nodes : 72;
  return is_mi3xx(view) && cluster.ranks() % 8 == 0 && bytes <= mebibytes(most);
}

bool fits_direct_reduce_scatter(const Cluster& cluster, std::uint64_t bytes) {
  const View& view = cluster.first().view;
  if (!is_gfx950(view) || !uses_pxn(view)) return false;
  switch (cluster.node_count()) {
    case 2: return bytes >= mebibytes(1) / 8 && bytes <= mebibytes(2);
    case 4: return bytes <= mebibytes(4);
    case 8:
    case 16: return bytes <= mebibytes(8);
    default: return false;
  }
}

}  // namespace

bool take_shortcut(const Cluster& cluster, Collective collective, std::uint64_t bytes,
                   const DataType& type, Choice& choice) {
  const Shortcuts& allowed = cluster.context->settings.shortcuts;
  const auto take = [&](Algorithm algorithm, std::string_view rule) {
    choice.method = {algorithm, Protocol::kSimple};
    choice.channels = algorithm == Algorithm::kDirect ? p2p_channels(cluster) : 0;
    choice.rule = rule;
    return true;
  };
  if (allowed.dda && type.has_dda_kernels && fits_dda(cluster, collective, bytes)) {
    return take(Algorithm::kDda, "eight GPUs read each other's memory");
  }
  if (collective == Collective::kReduceScatter) {
    return allowed.direct_reduce_scatter && fits_direct_reduce_scatter(cluster, bytes) &&
           take(Algorithm::kDirect, "small ReduceScatters go direct");
  }
  if (collective != Collective::kAllGather) return false;
  if (allowed.hierarchical_all_gather && fits_hierarchical_all_gather(cluster, bytes)) {
    return take(Algorithm::kHierarchical, "AllGathers go between nodes, then within them");
  }
  return allowed.direct_all_gather && fits_direct_all_gather(cluster, bytes) &&
         take(Algorithm::kDirect, "small AllGathers go direct");
}

}  // namespace ringside::topology::rccl
