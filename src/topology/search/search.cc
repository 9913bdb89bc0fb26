#include "topology/search/search.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <set>
#include <span>

namespace ringside::topology {
namespace {

constexpr int kStepsPerSearch = 1 << 19;

int steps_for(const Terms& terms) { return terms.same_channels ? 1 << 8 : 1 << 14; }

PathType one_farther(PathType type) { return PathType{index_of(type) + 1}; }

bool may_cross_nics(const View& view, Pattern pattern, CrossNic how) {
  return view.ports.size() > 1 && view.context->settings.cross_nic == how &&
         (pattern == Pattern::kRing || pattern == Pattern::kBalancedTree);
}

// What the relaxations depend on. Only `best` changes during a search.
struct Search {
  const View& view;
  Graph best;
  int capability = view.lowest_capability();
  std::span<const float> speeds =
      search_speeds(view.rules(), capability, view.searches_with_nics());
  PathType farthest_gpu = view.size() > 1 ? type_range(view.gpu_to_gpu, true).farthest
                                          : PathType::kSys;
  PathType farthest_nic = view.rules().tries_all_nic_paths_before_hopper && capability < 90
                              ? PathType::kSys
                              : type_range(view.gpu_to_port, false).farthest;

  bool has_graph() const { return best.size() > 0; }
  // The next speed down the library's list, or 0 after the last.
  float speed_below(float speed) const {
    const auto slower = std::ranges::upper_bound(speeds, speed, std::greater());
    return slower == speeds.end() ? 0 : *slower;
  }
};

// One way to loosen the terms by a step.
struct Relaxation {
  bool (*applies)(const Terms&, const Search&);
  void (*apply)(Terms&, const Search&);
};

// docs/topology-rules.md has the same table in words.
constexpr std::array<Relaxation, 6> kRelaxations = {{
    // Channels may differ in their order of GPUs, unless their traffic crosses AMD CPUs.
    {[](const Terms& terms, const Search& search) {
       const bool is_amd = search.view.hardware->first_cpu().maker == CpuMaker::kAmd;
       return terms.same_channels && !(is_amd && terms.intra_type == PathType::kSys);
     },
     [](Terms& terms, const Search&) { terms.same_channels = false; }},
    // From Hopper on, a plain tree may replace the balanced one.
    {[](const Terms& terms, const Search& search) {
       return terms.pattern == Pattern::kBalancedTree && search.capability >= 90;
     },
     [](Terms& terms, const Search&) { terms.pattern = Pattern::kTree; }},
    // Paths between GPUs may be farther, but no farther than those to NICs or in the best graph.
    {[](const Terms& terms, const Search& search) {
       const PathType limit =
           search.view.searches_with_nics() ? terms.inter_type : search.farthest_gpu;
       const PathType useful = search.has_graph() ? search.best.terms.intra_type : limit;
       return terms.intra_type < std::min({limit, useful, PathType::kNet});
     },
     [](Terms& terms, const Search&) { terms.intra_type = one_farther(terms.intra_type); }},
    // Paths to NICs may be farther: as far as PXN, or as in the best graph.
    {[](const Terms& terms, const Search& search) {
       const PathType useful = search.has_graph()
                                   ? std::max(search.best.terms.inter_type, PathType::kPxn)
                                   : PathType::kNet;
       return search.view.searches_with_nics() &&
              terms.inter_type < std::min(search.farthest_nic, useful);
     },
     [](Terms& terms, const Search&) { terms.inter_type = one_farther(terms.inter_type); }},
    // A channel may leave by another NIC than it entered by.
    {[](const Terms& terms, const Search& search) {
       return terms.cross_nic == CrossNic::kNever &&
              may_cross_nics(search.view, search.best.terms.pattern, CrossNic::kIfFaster);
     },
     [](Terms& terms, const Search&) { terms.cross_nic = CrossNic::kIfFaster; }},
    // The speed may drop, down to about half of the best graph's.
    {[](const Terms& terms, const Search& search) {
       const float speed = search.speed_below(terms.inter_bandwidth);
       return speed > 0 &&
              (!search.has_graph() || speed / search.best.terms.inter_bandwidth > 0.49);
     },
     [](Terms& terms, const Search& search) {
       terms.intra_bandwidth = terms.inter_bandwidth = search.speed_below(terms.inter_bandwidth);
     }},
}};

// After each attempt, applies the first relaxation that it can and undoes those of the earlier
// rows.
void relax(Search& search, Packer& packer, const Terms& strictest, ChannelRange range) {
  // By row, the current terms without the relaxations of the earlier rows.
  std::array<Terms, kRelaxations.size()> bases;
  bases.fill(strictest);
  for (int steps = kStepsPerSearch;;) {
    const int allowed = steps_for(bases[0]);
    const Packer::Outcome outcome = packer.attempt(bases[0], range, allowed, search.best);
    const Graph& best = search.best;
    if (outcome.has_max_channels ||
        best.size() * best.terms.inter_bandwidth >= search.view.gpu_bandwidth) {
      return;
    }
    // Once the best tree is plain, no balanced one is tried again. kTree is the greater value.
    for (Terms& base : bases) base.pattern = std::max(base.pattern, best.terms.pattern);

    std::size_t row = 0;
    while (row < bases.size() && !kRelaxations[row].applies(bases[row], search)) ++row;
    // The limit on steps never blocks the first row, but the attempt before it is charged in full.
    steps -= allowed - (row == 0 ? 0 : outcome.steps_left);
    if (row == bases.size() || (row > 0 && steps < 0 && search.has_graph())) return;
    kRelaxations[row].apply(bases[row], search);
    std::fill_n(bases.begin(), row, bases[row]);
  }
}

// Returns `terms` at the fastest speed of the list that `fits`, or else at the slowest.
template <class Fits>
Terms at_speed(Terms terms, std::span<const float> speeds, Fits fits) {
  terms.intra_bandwidth = terms.inter_bandwidth =
      *std::find_if(speeds.begin(), speeds.end() - 1, fits);
  return terms;
}

// Whether a GPU's links could carry so many channels. A chain has one hop fewer than a loop, and
// the head of an NVLS channel carries it twice.
bool fits_gpu(const View& view, Pattern pattern, int channels, float speed) {
  const int gpus = view.devices().size();
  if (gpus == 1) return speed * channels <= view.gpu_bandwidth;
  if (!view.rules().starts_from_busiest_gpu) {
    const float capacity =
        view.gpu_bandwidth * (pattern == Pattern::kRing ? 1 : gpus / (gpus - 1.0));
    return speed * channels <= capacity;
  }
  const bool is_loop = pattern == Pattern::kRing && !view.uses_network();
  const int load = pattern == Pattern::kNvls ? channels + 1
                   : is_loop                 ? channels
                                             : channels - channels / gpus;
  return speed * load <= view.gpu_bandwidth;
}

// A channel is one block of GPU threads, which cannot keep up with a fast link alone.
void split_fast_channels(Graph& graph, int capability, int max_channels) {
  const int count = graph.size();
  const int copies = std::min(count, max_channels - count);
  if (copies == 0 || graph.terms.intra_bandwidth < (capability > 80 && count > 4 ? 50 : 25)) return;
  graph.channels.resize(count + copies);
  std::copy_n(graph.channels.begin(), copies, graph.channels.begin() + count);
  graph.terms.intra_bandwidth /= 2;
  graph.terms.inter_bandwidth /= 2;
}

// Climbs the list of speeds from the best graph's, keeping its other terms and its channel count.
void raise_speed(Search& search, Packer& packer, int max_channels) {
  const Graph& best = search.best;
  ChannelRange range{best.size(), max_channels};
  Terms terms = at_speed(best.terms, search.speeds,
                         [&](float speed) { return speed <= best.terms.inter_bandwidth; });
  // A bandwidth rises only while its last value fitted, and is under twice the other bandwidth.
  const auto can_rise = [&](float Terms::*bandwidth) {
    return terms.*bandwidth == best.terms.*bandwidth &&
           terms.*bandwidth < 2 * std::min(terms.intra_bandwidth, terms.inter_bandwidth);
  };
  const bool is_ring = terms.pattern == Pattern::kRing;
  const auto start = std::find(search.speeds.rbegin(), search.speeds.rend(), terms.inter_bandwidth);
  for (auto speed = start + 1; speed != search.speeds.rend(); ++speed) {
    const bool raises_nvls = terms.pattern == Pattern::kNvls && can_rise(&Terms::inter_bandwidth);
    if (!is_ring && !raises_nvls && !can_rise(&Terms::intra_bandwidth)) return;
    if (is_ring || raises_nvls) terms.inter_bandwidth = *speed;
    if (raises_nvls) {
      range = {best.size(), best.size()};
    } else {
      terms.intra_bandwidth = *speed;
    }
    const Packer::Outcome outcome = packer.attempt(terms, range, steps_for(terms), search.best);
    if (!outcome.has_max_channels && outcome.steps_left == 0) return;
  }
}

// Each GPU belongs with the last GPU before it that has an NVL path to it, which makes a forest.
// Returns how many of its components have more than one GPU.
int count_nvlink_groups(const View& view) {
  const auto parent_of = [&](int gpu) {
    int parent = gpu - 1;
    while (parent >= 0 && view.gpu_to_gpu[parent][gpu].type != PathType::kNvl) --parent;
    return parent;
  };
  std::set<int> roots;
  for (int gpu = 0; gpu < view.size(); ++gpu) {
    const int parent = parent_of(gpu);
    if (parent >= 0 && parent_of(parent) < 0) roots.insert(parent);
  }
  return roots.size();
}

}  // namespace

Terms strictest_terms(const View& view, Pattern pattern) {
  Terms terms;
  terms.pattern = view.size() == 1 && pattern != Pattern::kRing ? Pattern::kTree : pattern;
  terms.same_channels = pattern != Pattern::kNvls;
  if (may_cross_nics(view, pattern, CrossNic::kFreely)) terms.cross_nic = CrossNic::kFreely;
  if (view.size() > 1) terms.intra_type = type_range(view.gpu_to_gpu, true).nearest;
  if (view.searches_with_nics()) terms.inter_type = type_range(view.gpu_to_port, false).nearest;
  return terms;
}

Graph fallback(const View& view, Terms terms) {
  Channel channel;
  channel.gpus.resize(view.size());
  std::iota(channel.gpus.begin(), channel.gpus.end(), 0);
  if (view.uses_network()) {
    const bool takes_own = view.rules().falls_back_to_own_nics;
    const int first = view.first_hosts_ports_by_dev().front();
    channel.entry = takes_own ? view.ports_of(0).front() : first;
    channel.exit = takes_own ? view.ports_of(view.size() - 1).front() : first;
  }
  terms.intra_bandwidth = terms.inter_bandwidth = 0.1F;
  terms.intra_type = terms.inter_type = PathType::kSys;
  return {.terms = terms, .channels = {channel}, .source = Graph::Source::kFallback};
}

Graph search(const View& view, Pattern pattern, ChannelRange range) {
  // The rings set the tree's channel count, and a tree over two NVLink groups needs two channels.
  if (pattern == Pattern::kRing && range.max >= 2 && count_nvlink_groups(view) == 2) range.min = 2;
  Search state{view, {.terms = strictest_terms(view, pattern), .channels = {}}};
  const Terms first = at_speed(state.best.terms, state.speeds, [&](float speed) {
    return speed <= view.widest_path && fits_gpu(view, state.best.terms.pattern, range.min, speed);
  });
  const bool is_nvls = first.pattern == Pattern::kNvls;
  Packer packer(view);
  relax(state, packer, first, range);
  if (!is_nvls) split_fast_channels(state.best, state.capability, range.max);
  raise_speed(state, packer, range.max);
  return state.has_graph() || is_nvls ? state.best : fallback(view, state.best.terms);
}

}  // namespace ringside::topology
