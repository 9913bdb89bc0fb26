#include "topology/rccl/recognise.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.h"
#include "topology/rccl/quirks.h"

namespace ringside::topology::rccl {
namespace {

// What RCCL compares, for a real machine or a known one. GPUs are in the order of their bus ids.
struct Signature {
  struct Nic {
    int numa;
    std::string paths;  // As in KnownMachine; '?' matches any.
  };
  std::string numa_pattern;
  std::vector<int> numa;
  std::vector<int> quadrant;
  Table<int> links;
  std::vector<Nic> nics;

  int size() const { return numa.size(); }
  int cpus() const { return std::ranges::count(numa_pattern, '/'); }
  int peers_of(int gpu) const { return size() - std::ranges::count(links[gpu], 0); }
  bool all_have_peers(int count) const {
    for (int gpu = 0; gpu < size(); ++gpu) {
      if (peers_of(gpu) != count) return false;
    }
    return true;
  }
};

char letter_of(PathType type) {
  const std::map<PathType, char> letters = {{PathType::kPix, 'x'},
                                            {PathType::kPxb, 'x'},
                                            {PathType::kPxn, '?'},
                                            {PathType::kPhb, 'h'},
                                            {PathType::kSys, 's'}};
  return letters.contains(type) ? letters.at(type) : '-';
}

std::vector<int> gpus_by_bus(const View& view) {
  std::vector<int> order(view.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int gpu) { return view.gpu_part(gpu).bus; });
  return order;
}

// From RCCL 2.30 on, a path through another GPU has the type of a direct link.
bool is_direct(const View& view, const Path& path) {
  return path.type == PathType::kNvl && (!view.rules().has_nvb || path.links.size() == 1);
}

Signature signature_of(const View& view) {
  const Hardware& hardware = *view.hardware;
  const auto numa_of = [&](int vertex) { return hardware.cpu(hardware.vertices[vertex].cpu).numa; };
  std::map<int, std::pair<int, int>> counts_by_numa;
  for (const int cpu : hardware.cpus) counts_by_numa[hardware.cpu(cpu).numa] = {};
  const std::vector<int> order = gpus_by_bus(view);
  Signature signature;
  for (const int gpu : order) {
    signature.numa.push_back(numa_of(view.gpus[gpu]));
    ++counts_by_numa[signature.numa.back()].first;
    signature.quadrant.push_back(quadrant_of(view.gpu_part(gpu)));
    std::vector<int>& links = signature.links.emplace_back();
    for (const int peer : order) {
      const Path& path = view.gpu_to_gpu[gpu][peer];
      links.push_back(is_direct(view, path) ? path.bandwidth / fabric_bandwidth(view.gpu(gpu)) : 0);
    }
  }
  for (std::size_t port = 0; port < view.ports.size(); ++port) {
    Signature::Nic& nic = signature.nics.emplace_back();
    nic.numa = numa_of(view.ports[port]);
    ++counts_by_numa[nic.numa].second;
    for (const int gpu : order) nic.paths += letter_of(view.gpu_to_port[gpu][port].type);
  }
  for (const auto& [numa, counts] : counts_by_numa) {
    signature.numa_pattern += fmt::format("{}{}/{}", signature.numa_pattern.empty() ? "" : " ",
                                          counts.first, counts.second);
  }
  return signature;
}

Signature signature_of(const KnownMachine& known) {
  const auto digit = [](std::string_view word, int at) {
    return parse_integer<int>(word.substr(at, 1), 16).value();
  };
  Signature signature;
  signature.numa_pattern = known.numa_pattern;
  for (const std::string_view gpu : split(known.gpus, ' ')) {
    signature.numa.push_back(digit(gpu, 0));
    signature.quadrant.push_back(gpu[1]);
  }
  signature.links.assign(signature.size(),
                         std::vector(signature.size(), known.links == "all" ? 1 : 0));
  for (int gpu = 0; gpu < signature.size(); ++gpu) signature.links[gpu][gpu] = 0;
  for (const std::string_view link : split(known.links == "all" ? "" : known.links, ' ')) {
    signature.links[digit(link, 0)][digit(link, 1)] =
        signature.links[digit(link, 1)][digit(link, 0)] = link.size() > 2 ? digit(link, 3) : 1;
  }
  for (const std::string_view nic : split(known.nics, ' ')) {
    signature.nics.push_back({digit(nic, 0), std::string(nic.substr(2))});
  }
  return signature;
}

// Looks for a renumbering of GPUs and NICs that makes a real machine equal to a known one.
class Comparison {
 public:
  struct Strictness {
    bool numa = true;
    bool bus_order = false;
    bool quadrants = false;
  };

  Comparison(const Signature& real, const Signature& known, Strictness strict)
      : real_(real), known_(known), strict_(strict) {}

  bool holds() {
    return real_.size() == known_.size() && real_.nics.size() == known_.nics.size() &&
           (!strict_.numa || real_.numa_pattern == known_.numa_pattern) && place_next_gpu();
  }

 private:
  bool place_next_gpu() {
    if (std::ssize(real_of_) == known_.size()) return place_nics();
    for (int gpu = 0; gpu < real_.size(); ++gpu) {
      if (!can_be_next(gpu)) continue;
      real_of_.push_back(gpu);
      if (place_next_gpu()) return true;
      real_of_.pop_back();
    }
    return false;
  }

  bool can_be_next(int gpu) const {
    const int next = real_of_.size();
    if ((strict_.bus_order && gpu != next) ||
        (strict_.numa && real_.numa[gpu] != known_.numa[next])) {
      return false;
    }
    for (int placed = 0; placed < next; ++placed) {
      const int other = real_of_[placed];
      const bool quadrants_agree = (real_.quadrant[gpu] == real_.quadrant[other]) ==
                                   (known_.quadrant[next] == known_.quadrant[placed]);
      if (other == gpu || real_.links[gpu][other] != known_.links[next][placed] ||
          real_.links[other][gpu] != known_.links[placed][next] ||
          (strict_.quadrants && !quadrants_agree)) {
        return false;
      }
    }
    return true;
  }

  // RCCL does not compare the paths of a single NIC. Several NICs need a bipartite matching.
  bool place_nics() {
    if (known_.nics.size() < 2) return true;
    nic_taken_by_.assign(real_.nics.size(), -1);
    for (std::size_t nic = 0; nic < known_.nics.size(); ++nic) {
      std::vector<bool> tried(real_.nics.size());
      if (!place_nic(nic, tried)) return false;
    }
    return true;
  }

  bool place_nic(int known, std::vector<bool>& tried) {
    for (std::size_t real = 0; real < real_.nics.size(); ++real) {
      if (tried[real] || !are_alike(real_.nics[real], known_.nics[known])) continue;
      tried[real] = true;
      if (nic_taken_by_[real] < 0 || place_nic(nic_taken_by_[real], tried)) {
        nic_taken_by_[real] = known;
        return true;
      }
    }
    return false;
  }

  bool are_alike(const Signature::Nic& real, const Signature::Nic& known) const {
    for (int gpu = 0; gpu < known_.size(); ++gpu) {
      const char path = real.paths[real_of_[gpu]];
      if (path != '?' && path != known.paths[gpu]) return false;
    }
    return !strict_.numa || real.numa == known.numa;
  }

  const Signature& real_;
  const Signature& known_;
  Strictness strict_;
  std::vector<int> real_of_;  // By known GPU.
  std::vector<int> nic_taken_by_;
};

// `how` says how strictly to compare with a machine, or to skip it.
template <class How>
std::optional<Recognition> look_up(const View& view, const Signature& real, const char* rule,
                                   How how) {
  for (const KnownMachine& known : known_machines()) {
    const std::optional<Comparison::Strictness> strict = how(known);
    if (!strict || !Comparison(real, signature_of(known), *strict).holds()) continue;
    Recognition found{std::to_string(known.id), rule, known.channels, known.channels,
                      known.options};
    if (is_gfx950(view)) found.options.tuning = 6;
    if (view.rules().has_retuned_rccl) found.options.msccl = false;
    return found;
  }
  return std::nullopt;
}

// Whether the GPUs form separate groups of `size`, each linked all to all.
bool has_hives_of(const Signature& real, int size) {
  for (int a = 0; a < real.size(); ++a) {
    for (int b = 0; b < real.size(); ++b) {
      for (int c = 0; c < b && real.links[a][b] > 0; ++c) {
        if (real.links[a][c] > 0 && real.links[b][c] == 0) return false;
      }
    }
  }
  return real.all_have_peers(size - 1);
}

bool has_a_nic_beside_each_gpu(const View& view) {
  const auto has_one_beside = [](const std::vector<Path>& paths) {
    return std::ranges::count(paths, PathType::kPix, &Path::type) == 1;
  };
  return std::ranges::all_of(view.gpu_to_port, has_one_beside) &&
         std::ranges::all_of(view.port_to_gpu, has_one_beside);
}

// Eight GPUs with six peers each. RCCL 2.28 goes by the links, so there it holds even with P2P off.
bool is_chordal(const View& view, const Signature& real) {
  if (view.rules().separates_rank_from_device) return real.size() == 8 && real.all_have_peers(6);
  const Hardware& hardware = *view.hardware;
  const auto is_xgmi = [&](int link) { return hardware.links[link].kind == Link::Kind::kFabric; };
  return view.size() == 8 && std::ranges::all_of(view.gpus, [&](int gpu) {
           return std::ranges::count_if(hardware.vertices[gpu].links, is_xgmi) == 6;
         });
}

std::optional<Recognition> recognise_up_to_eight(const View& view, const Signature& real,
                                                 bool is_rome) {
  if (is_chordal(view, real)) {
    // Across nodes there is one ring per NIC, each still rated as one of six.
    const int channels = view.uses_network() ? view.ports.size() : 6;
    return Recognition{"chordal8", "chordal8", channels, 6};
  }
  if (real.size() == 8 && real.cpus() == 2 && real.all_have_peers(7)) {
    const auto freely = [](const KnownMachine&) { return Comparison::Strictness{}; };
    if (auto found = look_up(view, real, "alltoall8", freely)) return found;
  }
  // Bus ids show the CPU's quadrants only if no PCI switch lies between it and the GPUs.
  const bool shows_quadrants =
      std::ranges::all_of(view.gpu_to_cpu, [](const Path& path) { return path.hops <= 2; });
  std::optional<Recognition> found =
      look_up(view, real, "general",
              [&](const KnownMachine& known) -> std::optional<Comparison::Strictness> {
                if (!is_rome && !known.any_cpu) return std::nullopt;
                return {{.numa = !known.any_numa,
                         .bus_order = true,
                         .quadrants = shows_quadrants && !known.any_cpu}};
              });
  if (found) found->options.rail_trees = false;
  return found;
}

std::optional<Recognition> recognise_sixteen(const View& view, const Signature& real,
                                             bool is_rome) {
  if (is_rome && real.cpus() == 4) {
    const auto freely = [](const KnownMachine&) { return Comparison::Strictness{}; };
    if (auto found = look_up(view, real, "hive16", freely)) return found;
  }
  if (is_rome && has_hives_of(real, 4) && has_a_nic_beside_each_gpu(view)) {
    return Recognition{"32", "hives4x4", 8, 8};
  }
  if (real.cpus() <= 2 && real.nics.empty() && has_hives_of(real, 8)) {
    return Recognition{"gigaio16", "gigaio16", 8, 8};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Recognition> recognise(const View& view) {
  const bool is_rome = is_rome_or_milan(view.hardware->first_cpu());
  if (view.size() <= 8) return recognise_up_to_eight(view, signature_of(view), is_rome);
  return view.size() == 16 ? recognise_sixteen(view, signature_of(view), is_rome) : std::nullopt;
}

bool searches_only_two_rings(const View& view) {
  return !view.uses_network() && view.size() > 4 && view.size() <= 8 &&
         type_range(view.gpu_to_gpu, true).nearest == PathType::kNvl;
}

}  // namespace ringside::topology::rccl
