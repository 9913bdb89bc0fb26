// The constants and fixed rules are from RCCL 2.28.3 and 2.30.4. NOTICE has their copyright and
// licence.
#include <algorithm>

#include "base/text.h"
#include "topology/cluster.h"
#include "topology/cost/tuning.h"
#include "topology/rccl/job_rules.h"
#include "topology/rccl/quirks.h"
#include "topology/rccl/shortcuts.h"
#include "topology/rccl/tunings.h"

namespace ringside::topology {
namespace {

constexpr std::uint64_t kKiB = 1 << 10;
constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kThreads = 256;

// By collective, the bytes up to which one node of gfx12 GPUs uses LL, and above which it uses
// Simple. They are per rank, except for AllReduce.
constexpr std::array<std::uint64_t, kCollectives.size()> kGfx12LlLimits = {913532, 98304, 98304,
                                                                           1536, 8192};

class RcclTuning : public LibraryTuning {
 public:
  explicit RcclTuning(const Cluster& cluster)
      : cluster_(cluster),
        view_(cluster.first().view),
        settings_(cluster.context->settings),
        options_(cluster.first().known ? cluster.first().known->options : rccl::Options{}),
        tuning_(rccl::tuning(rccl::tuning_index(cluster.first()), cluster.rules())),
        is_retuned_(cluster.rules().has_retuned_rccl),
        nodes_(cluster.node_count()),
        is_one_hive_(rccl::is_one_hive(view_)) {
    for (const NodePlan& plan : cluster.plans) {
      options_.ll128 = options_.ll128 && plan.known && plan.known->options.ll128;
    }
  }

  TreeAndRing base_latency() const override { return {{12, 12, 17}, {12, 12, 17}}; }
  HopLatencies hop_latency() const override { return tuning_.latency; }

  float network_overhead() const override {
    const bool is_amd = view_.hardware->first_cpu().maker == CpuMaker::kAmd;
    return is_amd && !rccl::follows_topo_expl(view_) ? 2 : 1;
  }

  double bus_bandwidth(Collective collective, Method method, const Agreed& graph) const override {
    const auto [algorithm, protocol] = method;
    const bool is_one_mi3xx = nodes_ == 1 && rccl::is_mi3xx(view_);
    if ((algorithm != Algorithm::kTree && algorithm != Algorithm::kRing) ||
        (is_one_mi3xx && method == Method{Algorithm::kTree, Protocol::kSimple}) ||
        (protocol == Protocol::kLl128 && !has_ll128(collective, graph.terms))) {
      return 0;
    }
    const float all =
        graph.channels * (nodes_ <= 2 ? graph.terms.intra_bandwidth : graph.terms.inter_bandwidth);
    const TreeAndRing& efficiency =
        nodes_ <= 2 ? tuning_.efficiency_to_two_nodes : tuning_.efficiency_beyond;
    const bool is_boosted = is_one_mi3xx && is_rooted(collective) && protocol == Protocol::kLl;
    return all * efficiency.of(algorithm, protocol) * (is_boosted ? 1.65 : 1);
  }

  float bandwidth_correction(Collective /*collective*/, Method method,
                             std::uint64_t bytes) const override {
    if (method.algorithm != Algorithm::kTree && nodes_ == 1) return 1;
    const auto& curves =
        method.algorithm == Algorithm::kTree ? tuning_.tree_percent : tuning_.ring_percent;
    const std::vector<std::string_view> percents = split(curves[index_of(method.protocol)], ' ');
    return parse_integer<int>(percents[std::clamp<int>(size_class(bytes), 0, percents.size() - 1)])
               .value() /
           100.F;
  }

  float latency_correction(Collective /*collective*/, Method /*method*/,
                           std::uint64_t /*bytes*/) const override {
    return 1;
  }

  void finalize(Collective collective, std::uint64_t bytes, const DataType& type,
                Choice& choice) const override {
    if (rccl::take_shortcut(cluster_, collective, bytes, type, choice)) return;
    const Method fastest = choice.method;
    if (!is_set(settings_.protocols)) fix_protocol(collective, bytes, choice.method.protocol);
    if (choice.method != fastest) choice.rule = "the size sets the protocol";
    choice.channels = channels(collective, bytes, choice.method);
    if (collective == Collective::kAllReduce) fix_all_reduce(bytes, choice);
  }

 private:
  bool has_ll128(Collective collective, const Terms& terms) const {
    const bool is_capable = rccl::is_mi3xx(view_) || view_.gpu(0).gfx.starts_with("gfx90a");
    if (cluster_.rules().ll128_is_on_request && settings_.protocols[index_of(collective)]) {
      return is_capable;
    }
    return options_.ll128 && is_capable && is_one_hive_ && terms.intra_type <= PathType::kNvl &&
           terms.inter_type <= PathType::kPxb;
  }

  std::uint64_t ll_limit_on_one_node(Collective collective) const {
    if (collective == Collective::kAllGather && rccl::is_gfx950(view_)) return 88448;
    if (collective != Collective::kReduceScatter || !rccl::is_mi3xx(view_)) return 0;
    return rccl::is_gfx942(view_) ? 352128 : is_retuned_ ? 128 * kKiB : kMiB;
  }

  void fix_protocol(Collective collective, std::uint64_t bytes, Protocol& protocol) const {
    const std::uint64_t share =
        collective == Collective::kAllReduce ? bytes : bytes / cluster_.ranks();
    const bool is_gfx12 = view_.gpu(0).gfx.starts_with("gfx12");
    if (is_gfx12 && is_retuned_ && settings_.p2p_is_disabled) {
      protocol = Protocol::kSimple;
      return;
    }
    if (nodes_ == 1) {
      if (is_gfx12) {
        protocol =
            share <= kGfx12LlLimits[index_of(collective)] ? Protocol::kLl : Protocol::kSimple;
      } else if (const std::uint64_t limit = ll_limit_on_one_node(collective);
                 limit > 0 && share <= limit) {
        protocol = Protocol::kLl;
      }
      return;
    }
    const rccl::ProtocolLimits& limits = tuning_.protocol_limits[index_of(collective)];
    if (limits.ll_up_to == 0 || (is_gfx12 && is_retuned_)) return;
    const double stretch = collective == Collective::kAllReduce && nodes_ > 2 ? 3.8 : 1;
    if (options_.ll128 && share > limits.ll128_above && share <= limits.ll128_up_to * stretch) {
      protocol = Protocol::kLl128;
    } else {
      protocol = share > 0 && share <= limits.ll_up_to ? Protocol::kLl : Protocol::kSimple;
    }
  }

  int channels(Collective collective, std::uint64_t bytes, Method method) const {
    const int ranks = cluster_.ranks();
    const int all = cluster_.channels.size();
    const int fewest = settings_.min_channels.value_or(0);
    const bool is_tuned = nodes_ > 1 && is_sliced(collective);
    const bool is_users = settings_.min_channels || settings_.max_channels;
    std::uint64_t per_thread = bytes_per_thread(method, ranks);
    // RCCL's table of thresholds has no entry for Simple. For ReduceScatter it reads past the row,
    // and gets the next row's entry for LL.
    const bool has_figure =
        method.protocol != Protocol::kSimple || collective == Collective::kReduceScatter;
    if (is_tuned && !is_users && has_figure && tuning_.protocol_limits.front().ll_up_to > 0) {
      per_thread = (method.protocol == Protocol::kLl128 ? 64 : 16) * ranks;
    }
    int count = std::max(channels_for(bytes, kThreads * per_thread, all), std::min(fewest, all));
    if (is_tuned && !(is_retuned_ && nodes_ == ranks)) {
      const std::span steps = collective == Collective::kAllGather ? tuning_.all_gather_steps
                                                                   : tuning_.reduce_scatter_steps;
      const auto step = std::ranges::lower_bound(steps, (bytes + ranks - 1) / ranks, {},
                                                 &rccl::ChannelStep::up_to);
      if (step != steps.end() && step->channels >= std::max(fewest, 1) &&
          step->channels <= std::max(all, settings_.max_channels.value_or(0))) {
        count = step->channels;
      }
    }
    return nodes_ > 1 && rccl::is_gfx950(view_) && !is_retuned_
               ? std::min(count, settings_.max_channels.value_or(48))
               : count;
  }

  void fix_all_reduce(std::uint64_t bytes, Choice& choice) const {
    const Method before = choice.method;
    if (options_.pivot_rings == 3) {
      if (is_set(settings_.algorithms) || is_set(settings_.protocols)) return;
      const bool is_small = bytes <= 2200008;
      choice.method = is_small ? Method{Algorithm::kTree, Protocol::kLl} : Method{};
      if (is_small) choice.channels = std::min<int>(24, cluster_.channels.size());
    } else if (options_.own_trees) {
      choice.method.algorithm = Algorithm::kTree;
    }
    if (rccl::is_gfx950(view_) && nodes_ == 1 && !is_set(settings_.algorithms) && bytes >= 64 &&
        bytes <= 256 * kKiB) {
      choice.method = {Algorithm::kTree, Protocol::kLl};
    }
    if (is_retuned_ && rccl::is_gfx120x(view_) && nodes_ == 1 && !is_set(settings_.algorithms)) {
      choice.method.algorithm = Algorithm::kRing;
    }
    if (choice.method != before) choice.rule = "fixed for this machine";
  }

  const Cluster& cluster_;
  const View& view_;
  const Settings& settings_;
  rccl::Options options_;
  const rccl::Tuning tuning_;
  const bool is_retuned_;
  const int nodes_;
  const bool is_one_hive_;
};

}  // namespace

std::unique_ptr<LibraryTuning> rccl_tuning(const Cluster& cluster) {
  return std::make_unique<RcclTuning>(cluster);
}

}  // namespace ringside::topology
