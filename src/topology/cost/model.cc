#include "topology/cost/model.h"

#include <algorithm>
#include <bit>

namespace ringside::topology {
namespace {

constexpr std::array<DataType, 12> kDataTypes = {{{"int8", false, false},
                                                  {"uint8", false, false},
                                                  {"int32", true, false},
                                                  {"uint32", true, false},
                                                  {"int64", true, false},
                                                  {"uint64", true, false},
                                                  {"float16", true, false, true},
                                                  {"bfloat16", true, false, true},
                                                  {"float32", true, false, true},
                                                  {"float64", true, false},
                                                  {"float8e4m3", false, true},
                                                  {"float8e5m2", false, true}}};

// These are NCCL's constants, with latencies in microseconds. RCCL has neither NVLS nor PAT.
constexpr float kNvlsLatency = 25;
constexpr float kNvlsTreeNetworkLatency = 20.9F;
constexpr float kPatBaseLatency = 8;
constexpr float kPatLatencyPerRank = 2.8F;
constexpr float kPatOverlap = 3.5F;

bool uses_nvls(Algorithm algorithm) {
  return algorithm == Algorithm::kNvls || algorithm == Algorithm::kNvlsTree;
}

}  // namespace

std::optional<DataType> data_type_named(std::string_view name) {
  const auto* found = std::ranges::find(kDataTypes, name, &DataType::name);
  return found != kDataTypes.end() ? std::optional(*found) : std::nullopt;
}

std::vector<std::string> data_type_names() {
  std::vector<std::string> names(kDataTypes.size());
  std::ranges::transform(kDataTypes, names.begin(), &DataType::name);
  return names;
}

std::vector<Method> methods_for(Collective collective) {
  std::vector<Method> methods;
  for (const Protocol protocol : kProtocols) {
    if (collective == Collective::kAllReduce) methods.push_back({Algorithm::kTree, protocol});
  }
  for (const Protocol protocol : kProtocols) methods.push_back({Algorithm::kRing, protocol});
  if (is_rooted(collective)) return methods;
  methods.push_back({Algorithm::kNvls, Protocol::kSimple});
  methods.push_back(
      {is_sliced(collective) ? Algorithm::kPat : Algorithm::kNvlsTree, Protocol::kSimple});
  return methods;
}

int size_class(std::uint64_t bytes) { return static_cast<int>(std::bit_width(bytes / 64)) - 1; }

int bytes_per_thread(Method method, int ranks) {
  if (method.protocol == Protocol::kSimple) return 64;
  return method == Method{Algorithm::kRing, Protocol::kLl} ? 8 * ranks : 8;
}

int channels_for(std::uint64_t bytes, std::uint64_t bytes_per_channel, int max_channels) {
  return std::clamp<std::uint64_t>(bytes / bytes_per_channel, 1, max_channels);
}

CostModel::CostModel(const Cluster& cluster)
    : cluster_(cluster),
      tuning_(cluster.rules().is_rccl() ? rccl_tuning(cluster) : nccl_tuning(cluster)) {}

const Agreed& CostModel::graph_of(Algorithm algorithm) const {
  return algorithm == Algorithm::kRing ? cluster_.ring
         : uses_nvls(algorithm)        ? cluster_.nvls
                                       : cluster_.tree;
}

int CostModel::steps(Collective collective) const {
  const int ranks = cluster_.ranks();
  return is_rooted(collective) ? ranks : is_sliced(collective) ? ranks - 1 : 2 * (ranks - 1);
}

Cost CostModel::cost(Collective collective, Method method) const {
  const Settings& settings = cluster_.context->settings;
  if (cluster_.ranks() == 1 || std::ranges::count(methods_for(collective), method) == 0 ||
      !settings.allows(collective, method.algorithm) ||
      !settings.allows(collective, method.protocol)) {
    return {};
  }
  float bandwidth = tuning_->bus_bandwidth(collective, method, graph_of(method.algorithm));
  if (bandwidth == 0) return {};
  // A tree sends the buffer up and down. In a ring each step moves one rank's share of it.
  if (method.algorithm == Algorithm::kTree) {
    bandwidth /= 2;
  } else if (method.algorithm == Algorithm::kRing || !is_sliced(collective)) {
    bandwidth *= static_cast<float>(1.0 * cluster_.ranks() / steps(collective));
  }
  return {latency(collective, method), bandwidth};
}

float CostModel::latency(Collective collective, Method method) const {
  const auto [algorithm, protocol] = method;
  const Agreed& graph = graph_of(algorithm);
  const HopLatencies hops = tuning_->hop_latency();
  const int nodes = cluster_.node_count();
  const int levels = static_cast<int>(std::bit_width(unsigned(nodes))) - 1;
  const bool is_on_fabric = graph.terms.intra_type == PathType::kNvl;
  // Simple pays the NIC's latency a second time for its flush.
  const float nic = graph.nic_latency * (protocol == Protocol::kSimple ? 2 : 1);

  if (uses_nvls(algorithm)) {
    return (is_on_fabric ? kNvlsLatency : 0) + tuning_->nvls_surcharge(collective) +
           2 * levels * (kNvlsTreeNetworkLatency + nic);
  }
  // With one rank per node, rings take the tree's network latency too.
  const Algorithm network_row = nodes == cluster_.ranks() ? Algorithm::kTree : algorithm;
  const float between = hops.network.of(network_row, protocol) + nic;
  if (algorithm == Algorithm::kPat) {
    return kPatBaseLatency + levels * between / kPatOverlap + cluster_.ranks() * kPatLatencyPerRank;
  }
  const float start = tuning_->base_latency().of(algorithm, protocol);
  const TreeAndRing& inside = is_on_fabric ? hops.fabric : hops.pci;
  if (algorithm == Algorithm::kTree) {
    const int chain = cluster_.ranks() / nodes - 1;
    return start + 2 * (chain * inside.of(algorithm, protocol) + levels * between);
  }
  if (!is_rooted(collective)) {
    return start + ring_latency(collective, protocol, inside.of(algorithm, protocol), between);
  }
  // If all channels have the same order, the libraries count the latency of only one hop.
  const TreeAndRing& hop = nodes > 1 ? hops.network : inside;
  if (graph.terms.same_channels) return start + hop.of(algorithm, protocol);
  return start + steps(collective) *
                     hop.of(protocol == Protocol::kSimple ? Algorithm::kTree : algorithm, protocol);
}

float CostModel::ring_latency(Collective collective, Protocol protocol, float inside,
                              float between) const {
  const int nodes = cluster_.node_count();
  // Across nodes, no step is rated faster than the CPU's network overhead.
  if (nodes > 1) {
    inside =
        std::max(inside, tuning_->network_overhead() * (protocol == Protocol::kSimple ? 3 : 1));
  }
  const int crossings = (nodes - 1) * (collective == Collective::kAllReduce ? 2 : 1);
  return (steps(collective) - crossings) * inside + crossings * between;
}

std::optional<float> CostModel::microseconds(Collective collective, Method method,
                                             std::uint64_t bytes) const {
  const auto [latency, bandwidth] = cost(collective, method);
  const float corrected = bandwidth * tuning_->bandwidth_correction(collective, method, bytes);
  if (corrected <= 0) return std::nullopt;
  return latency * tuning_->latency_correction(collective, method, bytes) +
         bytes / (1000 * corrected);
}

std::optional<Choice> CostModel::choose(Collective collective, std::uint64_t bytes,
                                        const DataType& type) const {
  Choice choice;
  choice.channels = 1;
  if (cluster_.ranks() == 1) {
    choice.microseconds = 0;
    return choice;
  }
  std::optional<float> best;
  for (const Method method : methods_for(collective)) {
    if (uses_nvls(method.algorithm) && !type.has_nvls_reduction &&
        collective != Collective::kAllGather) {
      continue;
    }
    const std::optional<float> time = microseconds(collective, method, bytes);
    if (!time) continue;
    const bool is_last_resort = type.loses_precision_in_rings &&
                                method.algorithm == Algorithm::kRing && cluster_.ranks() > 8;
    const float score = *time * (is_last_resort ? 1024 : 1);
    if (best && score >= *best) continue;
    best = score;
    choice.method = choice.fastest = method;
    choice.microseconds = *time;
  }
  // If the settings leave no method, NCCL fails and RCCL runs Ring with Simple.
  if (!best && !cluster_.rules().is_rccl()) return std::nullopt;
  tuning_->finalize(collective, bytes, type, choice);
  return choice;
}

double CostModel::bus_bandwidth(Collective collective, std::uint64_t bytes,
                                double microseconds) const {
  return microseconds > 0 ? bytes / (1000 * microseconds) * steps(collective) / cluster_.ranks()
                          : 0;
}

}  // namespace ringside::topology
