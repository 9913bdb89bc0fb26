#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "topology/advice/explain_bandwidth.h"
#include "topology/advice/explain_paths.h"
#include "topology/advice/observations.h"
#include "topology/advice/remarks.h"
#include "topology/rccl/job_rules.h"
#include "topology/rccl/quirks.h"

namespace ringside::topology {
namespace {

std::string_view why_not_recognised(const View& view) {
  if (!view.context->settings.recognise_machines) return "RCCL_MODEL_MATCHING_DISABLE is set";
  // A GPU always counts as its own peer.
  const auto has_peers = [](const std::vector<Transport>& transports) {
    return std::ranges::count(transports, Transport::kP2p) > 1;
  };
  if (std::ranges::none_of(view.transport, has_peers)) {
    return "they need peer access between the GPUs";
  }
  for (const std::vector<Path>& paths : view.gpu_to_gpu) {
    for (const Path& path : paths) {
      if (path.hops > 0 &&
          (path.type != PathType::kNvl || path.bandwidth < fabric_bandwidth(view.gpu(0)))) {
        return "they need a full-speed xGMI link between every two GPUs";
      }
    }
  }
  for (int gpu = 0; gpu < view.size() && view.uses_network(); ++gpu) {
    const GpuDirect state = view.gpu_direct(gpu, view.ports_of(gpu).front(), true);
    // At the default level, a NIC too far for GPUDirect is too far to match the model anyway.
    const bool is_by_distance =
        state == GpuDirect::kTooFar && !view.context->settings.gpu_direct_level;
    if (state != GpuDirect::kOn && !is_by_distance) {
      return "they need 4, 8 or 16 NICs in set places, and without GPUDirect a NIC counts as far "
             "from its GPU";
    }
  }
  return "they need 4, 8 or 16 NICs, in set places among the CPUs and GPUs";
}

std::optional<Observation> explain_table(const Cluster& cluster, const NodePlan& plan) {
  const View& view = plan.view;
  if (plan.known) {
    return {{"recognised", fmt::format("{}RCCL knows this machine (model {}) and takes its graphs "
                                       "from a table. The figures are RCCL's; the orders shown are "
                                       "Ringside's own, not RCCL's",
                                       on_machine(cluster, plan), plan.known->id)}};
  }
  if (!view.rules().is_rccl() || !rccl::is_mi3xx(view) || view.size() != 8 ||
      plan.ring.source != Graph::Source::kSearch) {
    return std::nullopt;
  }
  return {{"not-recognised",
           fmt::format("{}RCCL has tables for such nodes, but {}. So it searches, and LL128 is off",
                       on_machine(cluster, plan), why_not_recognised(view))}};
}

// RCCL's nodes agree on their graphs, but each picks its tuning table by its own hardware.
bool has_unlike_tunings(const Cluster& cluster) {
  const auto figures_of = [](const NodePlan& plan) {
    return std::pair(rccl::tuning_index(plan), architecture_of(plan.view.gpu(0)));
  };
  return cluster.rules().is_rccl() && std::ranges::any_of(cluster.plans, [&](const NodePlan& plan) {
           return figures_of(plan) != figures_of(cluster.first());
         });
}

}  // namespace

std::vector<Observation> explain(const Cluster& cluster, const Bounds& bounds) {
  if (cluster.ranks() == 1) return {};
  std::vector<Observation> observations = explain_bandwidth(cluster, bounds);
  for (const std::string& misreading : cluster.context->settings.misreadings) {
    observations.push_back({"setting", misreading});
  }
  if (has_unlike_tunings(cluster)) {
    observations.push_back({"unlike-costs",
                            "RCCL gives these nodes different cost figures, so they may pick "
                            "different methods for one call; the choices shown are rank 0's"});
  }
  const std::string architecture = architecture_of(cluster.first().view.gpu(0));
  if (std::ranges::count(split(cluster.rules().unmodelled_gpus, ' '), architecture) > 0) {
    observations.push_back(
        {"assumed", fmt::format("{} has rules of its own for {}, which Ringside lacks; these "
                                "figures follow its rules for other GPUs",
                                cluster.rules().name, architecture)});
  }
  std::map<std::string, Remarks> by_machine;
  for (const NodePlan& plan : cluster.plans) {
    if (const auto table = explain_table(cluster, plan)) observations.push_back(*table);
    const std::string where = on_machine(cluster, plan);
    for (const std::string& fault : plan.dropped_rings) {
      observations.push_back({"dropped-ring", fmt::format("{}in NCCL_RINGS, {}", where, fault)});
    }
    explain_paths(plan.view, by_machine[where]);
  }
  for (const auto& [where, remarks] : by_machine) {
    for (const Observation& it : remarks.observations()) {
      observations.push_back({it.kind, where + it.summary});
    }
  }
  return observations;
}

}  // namespace ringside::topology
