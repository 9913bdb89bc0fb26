// The constants are from NCCL 2.28.9, 2.30.7 and 2.32.6. NOTICE has their copyright and licence.
#include <algorithm>
#include <cmath>

#include "topology/cluster.h"
#include "topology/cost/tuning.h"

namespace ringside::topology {
namespace {

// The values are for one node, two nodes, and more.
using ByNodeCount = std::array<double, 3>;

// Upper limits in GB/s. All but `ll` are per channel.
struct MaxBandwidths {
  double ll;  // On one node.
  ByNodeCount ring_ll128;
  ByNodeCount tree_ll128;
  ByNodeCount tree;
  ByNodeCount nvls_tree;
  double nvls_efficiency;
};

constexpr MaxBandwidths kVolta = {39, {20, 20, 20}, {20, 20, 20}, {26.5, 18.5, 10}, {}, 0};
constexpr MaxBandwidths kAmpere = {87.7, {20, 20, 20}, {20, 20, 20}, {24, 23.6, 17.8}, {}, 0};
constexpr MaxBandwidths kHopper = {
    141, {36.7, 36.7, 36.7}, {36.7, 36.7, 29}, {38.7, 41.4, 36}, {0, 57.7, 45.5}, 0.85};
// By Rules::blackwell_revision.
constexpr std::array<MaxBandwidths, 3> kBlackwells = {{
    {282, {73.4, 34.6, 73.4}, {55.6, 31.67, 20}, {70, 42.8, 24}, {0, 96, 43.8}, 0.74},
    {282, {40, 40, 40}, {55.6, 31.67, 20}, {70, 42.8, 24}, {0, 96, 80}, 0.74},
    {282.4, {40, 40, 40}, {55.6, 36.7, 20}, {70, 42.8, 24}, {0, 96, 80}, 0.74},
}};

// Across nodes, LL's limit depends on the CPU and not on the GPU.
constexpr ByNodeCount kLlOnAmdCpus = {0, 22.5, 19};
constexpr ByNodeCount kLlOnOtherCpus = {0, 39, 20.4};

// By protocol, the tenths of a tree's bandwidth that it reaches at 64 B, 128 B and so on to 256
// MiB. A stands for ten.
constexpr std::array<std::string_view, 3> kTreeTenths = {
    "AAAA987777654456789AAAA", "AAAAA9888766666689999AA", "99999998766555567877899"};

class NcclTuning : public LibraryTuning {
 public:
  explicit NcclTuning(const Cluster& cluster)
      : cluster_(cluster),
        nodes_(cluster.node_count()),
        column_(std::min(nodes_, 3) - 1),
        cpu_(cluster.first().view.hardware->first_cpu().maker) {
    for (const NodePlan& plan : cluster.plans) {
      lowest_ = std::min(lowest_, plan.view.lowest_capability());
      highest_ = std::max(highest_, plan.view.highest_capability());
      has_mixed_cpus_ = has_mixed_cpus_ || plan.view.hardware->first_cpu().maker != cpu_;
    }
    revision_ = lowest_ >= 100 ? cluster.rules().blackwell_revision : 0;
    if (revision_ > 0 && nodes_ > 1) measure_nodes();
    max_ = lowest_ >= 100  ? kBlackwells[revision_]
           : lowest_ >= 90 ? kHopper
           : lowest_ >= 80 ? kAmpere
                           : kVolta;
  }

  TreeAndRing base_latency() const override { return {{6.8, 14, 8.4}, {6.6, 14, 8.4}}; }

  HopLatencies hop_latency() const override {
    return {.fabric = {{0.6, 1.25, 4}, {0.6, 1.9, 3.4}},
            .pci = {{1, 1.9, cpu_ == CpuMaker::kPower ? 5.7F : 4}, {1, 2.5, 5.7}},
            .network = {{5, 8.5, 14}, {2.7, 4, 14}}};
  }

  float network_overhead() const override {
    return cpu_ == CpuMaker::kAmd && !has_mixed_cpus_ ? 2 : 1;
  }

  float nvls_surcharge(Collective collective) const override {
    return collective == Collective::kReduceScatter && lacks_blocks_for_heads() ? 5 : 0;
  }

  double bus_bandwidth(Collective collective, Method method, const Agreed& graph) const override {
    if (method.protocol == Protocol::kLl128 && !is_ll128_safe(collective, graph.terms)) return 0;
    const double all = graph.channels * channel_bandwidth(method.algorithm, graph.terms);
    switch (method.algorithm) {
      case Algorithm::kRing: return ring_bandwidth(all, method.protocol, graph);
      case Algorithm::kTree: return tree_bandwidth(all, method.protocol, graph);
      case Algorithm::kPat: return nodes_ == cluster_.ranks() && lowest_ >= 60 ? all * 0.75 : 0;
      default: return nvls_bandwidth(collective, method.algorithm, graph);
    }
  }

  float bandwidth_correction(Collective /*collective*/, Method method,
                             std::uint64_t bytes) const override {
    const bool is_like_tree = method.algorithm == Algorithm::kNvlsTree && corrects_nvls_tree(bytes);
    const std::string_view tenths = kTreeTenths[index_of(method.protocol)];
    int row = size_class(bytes);
    // For NVLSTree the last row also covers 512 MiB.
    if (is_like_tree && row == std::ssize(tenths)) --row;
    if ((method.algorithm != Algorithm::kTree && !is_like_tree) || row < 0 ||
        row >= std::ssize(tenths)) {
      return 1;
    }
    return tenths[row] == 'A' ? 1 : (tenths[row] - '0') / 10.F;
  }

  float latency_correction(Collective collective, Method method,
                           std::uint64_t bytes) const override {
    const std::uint64_t share = bytes / (cluster_.channels.size() * cluster_.ranks());
    if (method != Method{Algorithm::kRing, Protocol::kSimple} || share < 64) return 1;
    if (nodes_ > 1) return collective != Collective::kAllReduce ? 1 : lowest_ < 80 ? 1.9F : 1.4F;
    if (revision_ < 2 || is_rooted(collective) ||
        cluster_.ring.terms.intra_type != PathType::kNvl) {
      return 1;
    }
    // Within a node, the surcharge falls from 40% to 30% as a rank's share of a channel grows from
    // 256 to 512 KiB. Each step after the first brings in three quarters of what is left of it.
    const float surcharge = 0.4F - 0.1F * std::clamp(share / 262144.F - 1, 0.F, 1.F);
    const int steps = (cluster_.ranks() - 1) * (is_sliced(collective) ? 1 : 2);
    return 1 + surcharge * (1 - std::pow(0.25F, steps - 1));
  }

  void finalize(Collective /*collective*/, std::uint64_t bytes, const DataType& /*type*/,
                Choice& choice) const override {
    const Method method = choice.method;
    choice.channels = cluster_.channels.size();
    if (method.algorithm == Algorithm::kNvls || method.algorithm == Algorithm::kNvlsTree) {
      choice.channels = nvls_channels();
    } else if (method.algorithm != Algorithm::kPat || cluster_.rules().sizes_pat_like_trees) {
      const std::uint64_t per_thread = bytes_per_thread(method, cluster_.ranks());
      choice.channels = channels_for(bytes, threads(method) * per_thread, choice.channels);
    }
  }

 private:
  void measure_nodes() {
    for (const NodePlan& plan : cluster_.plans) {
      const View& view = plan.view;
      smallest_node_ = std::min(smallest_node_, view.size());
      largest_node_ = std::max(largest_node_, view.size());
      for (int gpu = 0; gpu < view.size(); ++gpu) {
        slowest_nic_ =
            std::min(slowest_nic_, view.gpu_to_port[gpu][view.ports_of(gpu).front()].bandwidth);
      }
    }
  }

  float channel_bandwidth(Algorithm algorithm, const Terms& terms) const {
    if (algorithm == Algorithm::kPat ? cluster_.rules().sizes_pat_like_trees : revision_ >= 2) {
      return std::min(terms.intra_bandwidth, terms.inter_bandwidth);
    }
    // With up to two nodes, NCCL otherwise rates a graph by its bandwidth inside the node.
    return nodes_ <= 2 ? terms.intra_bandwidth : terms.inter_bandwidth;
  }

  // On Arm, NCCL corrects only trays of four GPUs with fast NICs, and on two only at small sizes.
  bool corrects_nvls_tree(std::uint64_t bytes) const {
    if (cpu_ != CpuMaker::kArm) return revision_ >= 1 && cpu_ != CpuMaker::kPower;
    const std::uint64_t mebibytes = cluster_.nvls.terms.inter_type == PathType::kPix ? 512 : 64;
    return revision_ >= 2 && slowest_nic_ >= 96 && smallest_node_ == 4 && largest_node_ == 4 &&
           (nodes_ > 2 || bytes < mebibytes << 20);
  }

  int nvls_channels() const {
    if (lowest_ < 100) return 16;
    if (nodes_ == 1) return 24;
    if (revision_ == 0 || nodes_ == 2) return 32;
    // On more nodes, NCCL needs fewer from 2.30 on if every GPU has a fast NIC.
    return slowest_nic_ < 48 || (slowest_nic_ >= 96 && smallest_node_ > 8) ? 32 : 24;
  }

  // AllGather and ReduceScatter then go at the pace of the thread blocks, not of the heads.
  bool lacks_blocks_for_heads() const {
    return revision_ >= 2 && cluster_.nvls.channels > nvls_channels();
  }

  int threads(Method method) const {
    if (method.protocol == Protocol::kLl128 || method.algorithm == Algorithm::kPat) return 640;
    const bool is_slow =
        cluster_.rules().halves_threads_of_slow_rings && cluster_.ring.bandwidth() <= 12;
    return is_slow && method == Method{Algorithm::kRing, Protocol::kSimple} ? 256 : 512;
  }

  // LL128 is correct only where 128-byte stores are atomic. If NCCL_PROTO is set and allows it,
  // NCCL skips this check.
  bool is_ll128_safe(Collective collective, const Terms& terms) const {
    if (cluster_.context->settings.protocols[index_of(collective)]) return true;
    const bool are_compatible =
        lowest_ == highest_ || (cluster_.rules().mixes_generations_in_ll128 && lowest_ >= 90);
    return are_compatible && lowest_ >= 70 && terms.intra_type <= PathType::kNvb &&
           terms.inter_type <= (lowest_ >= 90 ? PathType::kPxn : PathType::kPxb);
  }

  double ll_max_bandwidth() const {
    if (nodes_ == 1) return max_.ll;
    return (cpu_ == CpuMaker::kAmd || has_mixed_cpus_ ? kLlOnAmdCpus : kLlOnOtherCpus)[column_];
  }

  double ring_bandwidth(double all, Protocol protocol, const Agreed& graph) const {
    if (protocol == Protocol::kLl) return std::min(all / 2, ll_max_bandwidth());
    if (protocol == Protocol::kSimple) return all;
    return std::min(all * 0.92, graph.channels * max_.ring_ll128[column_]);
  }

  double tree_bandwidth(double all, Protocol protocol, const Agreed& graph) const {
    double bandwidth = std::min(all * 0.92, graph.channels * max_.tree[column_]);
    if (protocol == Protocol::kLl) bandwidth = std::min(bandwidth / 3.8, ll_max_bandwidth());
    if (protocol == Protocol::kLl128) {
      bandwidth = std::min(bandwidth * (nodes_ == 1 ? 7.0 / 9 : 120.0 / 128),
                           graph.channels * max_.tree_ll128[column_]);
    }
    return graph.terms.pattern == Pattern::kTree ? bandwidth * 0.85 : bandwidth;
  }

  // CollNet is not modelled, so NVLS is for one node and NVLSTree for several.
  double nvls_bandwidth(Collective collective, Algorithm algorithm, const Agreed& graph) const {
    const int heads = graph.channels;
    const int ranks = cluster_.ranks();
    const bool is_tree = algorithm == Algorithm::kNvlsTree;
    if (heads < 2 || is_tree != (nodes_ > 1) || (is_sliced(collective) && ranks > 32)) return 0;
    const double inside = graph.terms.intra_bandwidth * max_.nvls_efficiency * (heads - 1) / heads *
                          (is_sliced(collective) ? (ranks - 1.0) / ranks : 2);
    double between = graph.terms.inter_bandwidth;
    if (is_tree) between = std::min(between * (nodes_ == 2 ? 2 : 1), max_.nvls_tree[column_]);
    const bool is_short = is_sliced(collective) && lacks_blocks_for_heads();
    return (is_short ? nvls_channels() : heads) * std::min(inside, between);
  }

  const Cluster& cluster_;
  const int nodes_;
  const int column_;
  const CpuMaker cpu_;
  bool has_mixed_cpus_ = false;
  // Compute capabilities.
  int lowest_ = 1'000'000;
  int highest_ = 0;
  int revision_ = 0;  // Rules::blackwell_revision, or 0 before Blackwell.
  // Only the later revisions need these, and only on several nodes.
  float slowest_nic_ = kUnlimited;
  int smallest_node_ = kMostDevices;
  int largest_node_ = 0;
  MaxBandwidths max_{};
};

}  // namespace

std::unique_ptr<LibraryTuning> nccl_tuning(const Cluster& cluster) {
  return std::make_unique<NcclTuning>(cluster);
}

}  // namespace ringside::topology
