#include "topology/rccl/job_rules.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "topology/rccl/quirks.h"

namespace ringside::topology::rccl {
namespace {

constexpr int kMaxAcrossNodes = 64;
constexpr int kMaxBeforeMi300 = 32;

// A topology file does not name the model, but only the MI300A has 228 compute units.
bool is_mi300a(const View& view) { return is_gfx942(view) && view.gpu(0).sm == 228; }

int copies_wanted(const NodePlan& plan, int ranks) {
  const View& view = plan.view;
  const std::string& gfx = view.gpu(0).gfx;
  const bool is_alone = !view.uses_network();
  if (is_gfx950(view)) return is_alone && ranks == 2 ? 16 : is_alone && ranks == 4 ? 8 : 4;
  if (is_mi300a(view) && !is_alone) return 6;
  if (is_gfx942(view) && (ranks == 2 || ranks == 4)) return ranks == 2 ? 16 : 4;
  if (plan.ring.size() > view.rules().max_channels / 2) return 1;
  const bool is_chordal = plan.known && plan.known->rule == "chordal8";
  if (is_alone && (is_chordal || gfx.starts_with("gfx90a") ||
                   (gfx.starts_with("gfx906") && is_one_hive(view, 1)))) {
    return 4;
  }
  const bool wants_four_channels = gfx.starts_with("gfx908") || gfx.starts_with("gfx90a");
  return wants_four_channels && plan.ring.size() == 1 ? 4 : 2;
}

}  // namespace

ChannelCounts channel_counts(const Cluster& cluster, const Settings& settings) {
  const View& view = cluster.first().view;
  const int rings = cluster.ring.channels;
  // A channel occupies a compute unit.
  int room =
      is_mi3xx(view) ? std::min(view.gpu(0).sm, cluster.rules().max_channels) : kMaxBeforeMi300;
  int fewest = settings.min_channels.value_or(2);
  if (cluster.node_count() > 1) {
    room = std::min(room, kMaxAcrossNodes);
    fewest = std::min(fewest, kMaxAcrossNodes);
  }
  if (fewest > room || (fewest > kMaxAcrossNodes && cluster.ranks() < 8)) fewest = 2;

  const int most = std::min(room, settings.max_channels.value_or(room));
  int copies = most / rings;
  for (const NodePlan& plan : cluster.plans) {
    copies = std::min(copies, copies_wanted(plan, cluster.ranks()));
  }
  return {std::min(most, 2 * rings <= room ? 2 * rings : rings), std::max(fewest, copies * rings)};
}

int tuning_index(const NodePlan& plan) {
  if (plan.known && plan.known->options.tuning) return *plan.known->options.tuning;
  if (is_mi3xx(plan.view)) return is_gfx942(plan.view) ? 5 : 6;
  return is_gfx120x(plan.view) ? 7 : 0;
}

int p2p_channels(const Cluster& cluster) {
  const View& view = cluster.first().view;
  if (view.hardware->first_cpu().maker == CpuMaker::kIntel && !is_one_hive(view)) return 8;
  const int nodes = cluster.node_count();
  int most = kMaxAcrossNodes;
  if (is_gfx950(view) && (nodes == 2 || nodes == 4)) {
    if (cluster.ranks() == 8 * nodes) most = 32;
    if (cluster.ranks() == 4 * nodes && cluster.rules().has_retuned_rccl) most = 16;
  }
  return std::min<int>(std::bit_ceil(cluster.channels.size()), most);
}

}  // namespace ringside::topology::rccl
