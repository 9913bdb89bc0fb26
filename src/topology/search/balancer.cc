#include "topology/search/balancer.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace ringside::topology {
namespace {

constexpr int kStepsPerGpu = 200;
// Where links are few, any tour at all can take long to find.
constexpr int kStepsForFirstTour = 200'000;
constexpr int kMaxRelaidAtOnce = 4;

// The eighth power lets the fullest link dominate the sum.
double link_cost(double fill) {
  for (int squaring = 0; squaring < 3; ++squaring) fill *= fill;
  return fill;
}

std::set<PathType> types_in(const Table<Path>& paths) {
  std::set<PathType> types;
  for (const std::vector<Path>& row : paths) {
    for (const Path& path : row) {
      if (path.hops > 0 && path.type < PathType::kNet) types.insert(path.type);
    }
  }
  if (types.empty()) types.insert(PathType::kLoc);
  return types;
}

}  // namespace

std::vector<PathLimits> path_limits_of(const View& view) {
  std::vector<PathLimits> limits;
  const std::set<PathType> to_nics =
      view.uses_network() ? types_in(view.gpu_to_port) : std::set{PathType::kPix};
  for (const PathType intra : types_in(view.gpu_to_gpu)) {
    for (const PathType inter : to_nics) limits.push_back({intra, inter});
  }
  return limits;
}

Balancer::Balancer(const View& view, const Demands& demands, PathLimits limits, NicPairing pairing)
    : view_(view),
      demands_(demands),
      limits_(limits),
      pairing_(pairing),
      weights_(view.hardware->links.size()) {
  for (const Link& link : view.hardware->links) {
    fill_per_weight_.push_back(1 / (std::max(link.bandwidth, 1e-3F) * double{kFullWeight}));
  }
}

bool Balancer::add(int entry, int exit) {
  Ring ring{{}, entry, exit};
  if (!lay(ring, kStepsPerGpu * view_.size()) && !lay(ring, kStepsForFirstTour)) return false;
  rings_.push_back(ring);
  return true;
}

void Balancer::rebalance(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const double before = total_cost();
    const std::vector<int> weights_before = weights_;
    std::set<std::size_t> chosen;
    for (int count = 1 + random_() % kMaxRelaidAtOnce; count > 0; --count) {
      chosen.insert(random_() % rings_.size());
    }
    std::vector<Ring> relaid;
    for (const std::size_t index : chosen) {
      load(rings_[index].channel, -1);
      relaid.push_back(rings_[index]);
    }
    const bool are_laid = std::ranges::all_of(
        relaid, [&](Ring& ring) { return lay(ring, kStepsPerGpu * view_.size()); });
    // An equally good layout is accepted too, so that the search can cross a plateau.
    if (!are_laid || total_cost() > before * (1 + 1e-12)) {
      weights_ = weights_before;
      continue;
    }
    auto next = relaid.begin();
    for (const std::size_t index : chosen) rings_[index] = *next++;
  }
}

double Balancer::bandwidth() const {
  double fullest = 0;
  for (std::size_t link = 0; link < weights_.size(); ++link) {
    fullest = std::max(fullest, weights_[link] * fill_per_weight_[link]);
  }
  return rings_.size() * (pairing_ == NicPairing::kMirrored ? 2 : 1) / fullest;
}

std::vector<Channel> Balancer::channels() const {
  std::vector<Channel> channels;
  for (const Ring& ring : rings_) {
    const Channel& channel = ring.channel;
    channels.push_back(channel);
    if (pairing_ != NicPairing::kMirrored) continue;
    channels.push_back({{channel.gpus.rbegin(), channel.gpus.rend()}, channel.exit, channel.entry});
  }
  return channels;
}

bool Balancer::lay(Ring& ring, int steps) {
  const Table<double> hops = hop_prices();
  Table<NetworkHop> crossings;
  Table<double> closing = hops;
  // A loop may begin anywhere, so one start is enough.
  std::vector<int> starts = {0};
  if (view_.uses_network()) {
    crossings = network_hops(ring);
    for (int last = 0; last < view_.size(); ++last) {
      std::ranges::transform(crossings[last], closing[last].begin(), &NetworkHop::price);
    }
    starts.resize(view_.size());
    std::iota(starts.begin(), starts.end(), 0);
  }
  const std::vector<int> tour = cheapest_tour(hops, closing, starts, steps);
  if (tour.empty()) return false;
  const NetworkHop crossing =
      crossings.empty() ? NetworkHop{} : crossings[tour.back()][tour.front()];
  ring.channel = {tour, crossing.entry, crossing.exit};
  load(ring.channel, 1);
  return true;
}

Table<double> Balancer::hop_prices() {
  Table<double> prices(view_.size(), std::vector(view_.size(), kNoWay));
  for (int a = 0; a < view_.size(); ++a) {
    for (int b = 0; b < view_.size(); ++b) {
      if (a == b ||
          !allows(view_.gpu_to_gpu[a][b].type, view_.gpu_to_gpu[b][a].type, limits_.intra)) {
        continue;
      }
      prices[a][b] = price(demands_.gpu_to_gpu[a][b], demands_.gpu_to_gpu[b][a]);
    }
  }
  return prices;
}

Table<Balancer::NetworkHop> Balancer::network_hops(const Ring& ring) {
  struct End {
    int port = -1;
    double price = kNoWay;
  };
  // By GPU, the cheapest of the ports that may be paired.
  std::vector<End> entries(view_.size());
  std::vector<End> exits(view_.size());
  const auto offer = [](End& best, const End& end) { best = end.price < best.price ? end : best; };
  Table<NetworkHop> crossings(view_.size(), std::vector<NetworkHop>(view_.size()));
  const auto pair_up = [&] {
    for (int first = 0; first < view_.size(); ++first) {
      const End entry = std::exchange(entries[first], {});
      for (int last = 0; entry.port >= 0 && last < view_.size(); ++last) {
        const End& exit = exits[last];
        const bool fits = exit.port >= 0 && (first != last || view_.size() == 1);
        NetworkHop& best = crossings[last][first];
        if (fits && entry.price + exit.price < best.price) {
          best = {entry.port, exit.port, entry.price + exit.price};
        }
      }
    }
    std::ranges::fill(exits, End{});
  };
  for (int port = 0; port < std::ssize(view_.ports); ++port) {
    for (int gpu = 0; gpu < view_.size(); ++gpu) {
      const PathType in = view_.entry_type(port, gpu);
      const PathType out = view_.gpu_to_port[gpu][port].type;
      const Demand& inward = demands_.port_to_gpu[port][gpu];
      const Demand& outward = demands_.gpu_to_port[gpu][port];
      if ((ring.fixed_entry < 0 || ring.fixed_entry == port) && allows(in, out, limits_.inter)) {
        offer(entries[gpu], {port, price(inward, outward)});
      }
      if ((ring.fixed_exit < 0 || ring.fixed_exit == port) && allows(out, in, limits_.inter)) {
        offer(exits[gpu], {port, price(outward, inward)});
      }
    }
    if (pairing_ == NicPairing::kSameNic) pair_up();
  }
  pair_up();
  return crossings;
}

bool Balancer::allows(PathType forward, PathType backward, PathType limit) const {
  return forward <= limit && (pairing_ != NicPairing::kMirrored || backward <= limit);
}

void Balancer::load(const Channel& channel, int sign) {
  const auto add = [&](const Demand& forward, const Demand& backward) {
    for (const LinkDemand& part : forward) weights_[part.link] += sign * part.weight;
    if (pairing_ != NicPairing::kMirrored) return;
    for (const LinkDemand& part : backward) weights_[part.link] += sign * part.weight;
  };
  const auto add_hop = [&](int a, int b) {
    add(demands_.gpu_to_gpu[a][b], demands_.gpu_to_gpu[b][a]);
  };
  const int first = channel.gpus.front();
  const int last = channel.gpus.back();
  for (std::size_t next = 1; next < channel.gpus.size(); ++next) {
    add_hop(channel.gpus[next - 1], channel.gpus[next]);
  }
  if (!view_.uses_network()) return add_hop(last, first);
  add(demands_.port_to_gpu[channel.entry][first], demands_.gpu_to_port[first][channel.entry]);
  add(demands_.gpu_to_port[last][channel.exit], demands_.port_to_gpu[channel.exit][last]);
}

// What the demand would add to the total cost. Slight noise breaks ties differently each time.
double Balancer::price(const Demand& forward, const Demand& backward) {
  double sum = 0;
  for (const Demand* demand : {&forward, &backward}) {
    for (const auto& [link, weight] : *demand) {
      sum += link_cost((weights_[link] + weight) * fill_per_weight_[link]) -
             link_cost(weights_[link] * fill_per_weight_[link]);
    }
    if (pairing_ != NicPairing::kMirrored) break;
  }
  return sum * (1 + 1e-9 * (random_() % 1024));
}

double Balancer::total_cost() const {
  double sum = 0;
  for (std::size_t link = 0; link < weights_.size(); ++link) {
    sum += link_cost(weights_[link] * fill_per_weight_[link]);
  }
  return sum;
}

}  // namespace ringside::topology
