#include "topology/cluster.h"

#include <fmt/format.h>

#include <map>
#include <numeric>
#include <stdexcept>

#include "base/text.h"
#include "topology/arrange.h"
#include "topology/rccl/job_rules.h"
#include "topology/routing.h"

namespace ringside::topology {
namespace {

void check_vendor(const Machine& machine, const Rules& rules) {
  if (gpus_of(machine).empty()) throw std::runtime_error(machine.name + " describes no GPU");
  if (has_amd_gpus(machine) != rules.is_rccl()) {
    throw std::runtime_error(fmt::format("{} has {} GPUs, which {} does not drive", machine.name,
                                         rules.is_rccl() ? "NVIDIA" : "AMD", rules.name));
  }
}

// The library could not start on more, and the search's time grows steeply with both counts.
void check_size(const Machine& machine, const Rules& rules) {
  struct Devices {
    int gpus = 0;
    int nics = 0;
  };
  Devices all;
  std::map<int, Devices> by_host;
  for (const Part* part : parts_of(machine)) {
    for (Devices* count : {&all, &by_host[part->host]}) {
      count->gpus += part->gpu ? 1 : 0;
      count->nics += part->ports.size();
    }
  }
  const auto describe_count = [](const Devices& count) {
    return fmt::format("{} and {}", counted(count.gpus, "GPU"), counted(count.nics, "NIC"));
  };
  if (std::max(all.gpus, all.nics) > rules.max_devices) {
    throw std::runtime_error(fmt::format("{} has {}, and {} takes at most {} of each", machine.name,
                                         describe_count(all), rules.name, rules.max_devices));
  }
  for (const auto& [host, count] : by_host) {
    if (2 * count.gpus + count.nics <= rules.max_host_elements) continue;
    throw std::runtime_error(fmt::format(
        "{} has {} on one host, and {} describes a host in at most {} XML elements: a GPU takes "
        "two, and a NIC at least one",
        machine.name, describe_count(count), rules.name, rules.max_host_elements));
  }
}

void check_domain(const std::vector<const Machine*>& hosts) {
  const auto is_to_switch = [](const FabricLink& link) {
    return link.target == FabricLink::Target::kSwitch;
  };
  int gpus = 0;
  int ports = 0;
  for (const Machine* host : hosts) {
    for (const Part* part : parts_of(*host)) {
      gpus += part->gpu ? 1 : 0;
      ports += part->ports.size();
      if (part->gpu && std::ranges::none_of(part->gpu->fabric, is_to_switch)) {
        throw std::runtime_error(
            fmt::format("multi-node NVLink needs an NVSwitch, and {} of {} is on none",
                        name_of(*part), host->name));
      }
    }
    if (std::max(gpus, ports) > kMostDevices) {
      throw std::runtime_error(
          fmt::format("an NVLink domain holds at most {} GPUs and as many NICs", kMostDevices));
    }
  }
}

void check_network(const View& view) {
  const auto reaches = [](const Path& path) { return path.type != PathType::kDis; };
  for (int gpu = 0; gpu < view.size() && view.uses_network(); ++gpu) {
    if (std::ranges::none_of(view.gpu_to_port[gpu], reaches)) {
      throw std::runtime_error(view.hardware->machine.name +
                               " has no NIC, and this job needs the network");
    }
  }
}

// Adds a plan for each group in the domain, and returns where they are.
std::vector<int> plan_domain(Cluster& cluster, const std::vector<const Machine*>& hosts) {
  if (hosts.size() > 1) check_domain(hosts);
  const Context& context = *cluster.context;
  const auto machine = std::make_shared<const Machine>(join_hosts(hosts));
  const auto hardware =
      std::make_shared<Hardware>(arrange(*machine, context.rules, context.settings), context.rules);
  std::vector<int> plans;
  for (View& view : route(hardware, cluster.context)) {
    check_network(view);
    plans.push_back(cluster.plans.size());
    cluster.plans.push_back(plan_node(std::move(view)));
    cluster.plans.back().machine = machine;
  }
  return plans;
}

Agreed worst_of(const Cluster& cluster, Graph NodePlan::*member) {
  const Graph& first = cluster.first().*member;
  Agreed agreed{first.terms, first.size(), first.nic_latency};
  Terms& worst = agreed.terms;
  for (const NodePlan& plan : cluster.plans) {
    const Terms& terms = (plan.*member).terms;
    agreed.channels = std::min(agreed.channels, (plan.*member).size());
    agreed.is_nominal = agreed.is_nominal || (plan.*member).source == Graph::Source::kFallback;
    worst.pattern = std::max(worst.pattern, terms.pattern);
    worst.intra_bandwidth = std::min(worst.intra_bandwidth, terms.intra_bandwidth);
    worst.inter_bandwidth = std::min(worst.inter_bandwidth, terms.inter_bandwidth);
    worst.intra_type = std::max(worst.intra_type, terms.intra_type);
    worst.inter_type = std::max(worst.inter_type, terms.inter_type);
    worst.same_channels = worst.same_channels && terms.same_channels;
    worst.cross_nic = std::max(worst.cross_nic, terms.cross_nic);
  }
  return agreed;
}

ChannelCounts nccl_channel_counts(const Cluster& cluster, const Settings& settings) {
  int count = std::min(2 * cluster.ring.channels, cluster.rules().max_channels);
  // Each channel is one thread block, and so few blocks could not keep fast NICs busy.
  if (cluster.first().view.lowest_capability() >= 90 && cluster.node_count() > 1 &&
      cluster.ring.terms.intra_bandwidth > 45 && count < 16) {
    count *= 2;
  }
  return {std::min(count, settings.max_channels.value_or(count)),
          settings.min_channels.value_or(0)};
}

ChannelCounts final_counts(const Cluster& cluster, const Settings& settings) {
  return cluster.rules().is_rccl() ? rccl::channel_counts(cluster, settings)
                                   : nccl_channel_counts(cluster, settings);
}

}  // namespace

Cluster predict(Request request) {
  std::vector<int> gpus;
  for (const Machine& machine : request.machines) {
    check_vendor(machine, request.context.rules);
    check_size(machine, request.context.rules);
    gpus.push_back(gpus_of(machine).size());
  }
  request.context.ranks = 0;
  for (const int machine : request.machine_of_host) request.context.ranks += gpus[machine];

  Cluster cluster;
  cluster.context = std::make_shared<Context>(request.context);
  cluster.hosts = request.machine_of_host.size();
  std::map<std::vector<const Machine*>, std::vector<int>> plans_of_domain;
  int next_rank = 0;
  for (int host = 0; host < cluster.hosts;) {
    const int first_rank = next_rank;
    std::vector<const Machine*> domain;
    for (; host < cluster.hosts && std::ssize(domain) < request.hosts_per_domain; ++host) {
      domain.push_back(&request.machines[request.machine_of_host[host]]);
      next_rank += gpus[request.machine_of_host[host]];
    }
    std::vector<int>& plans = plans_of_domain[domain];
    if (plans.empty()) plans = plan_domain(cluster, domain);
    for (const int plan : plans) cluster.nodes.push_back({plan, first_rank});
  }
  agree(cluster);
  return cluster;
}

void agree(Cluster& cluster) {
  cluster.ring = worst_of(cluster, &NodePlan::ring);
  cluster.tree = worst_of(cluster, &NodePlan::tree);
  cluster.nvls = worst_of(cluster, &NodePlan::nvls);
  // A channel has both a ring and a tree, so the two counts must be equal.
  if (!cluster.rules().single_node_keeps_all_rings || cluster.node_count() > 1) {
    cluster.ring.channels = std::min(cluster.ring.channels, cluster.tree.channels);
  }
  cluster.tree.channels = cluster.ring.channels;

  const ChannelCounts counts = final_counts(cluster, cluster.context->settings);
  cluster.channels.clear();
  for (int channel = 0; channel < std::max(counts.kept, counts.wanted); ++channel) {
    cluster.channels.push_back(channel % counts.kept % (2 * cluster.ring.channels));
  }
}

int channels_without_settings(const Cluster& cluster) {
  const ChannelCounts counts = final_counts(cluster, Settings{});
  return std::max(counts.kept, counts.wanted);
}

}  // namespace ringside::topology
