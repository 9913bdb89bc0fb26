#include "topology/search/packer.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace ringside::topology {
namespace {

// The GPUs' listed order is tried from each port with this separate budget, even after the
// attempt's own steps have run out.
constexpr int kStepsForListedOrder = 1024;

}  // namespace

Packer::Packer(const View& view) : view_(view), demands_(view), capacity_(*view.hardware) {
  if (!view.uses_network()) return;
  local_gpus_ = view.local_gpus();
  for (std::size_t port = 0; port < view.ports.size(); ++port) {
    first_gpus_.push_back(first_gpus_to_try(view, port, local_gpus_[port]));
  }
  std::set<int> links;
  for (const std::vector<Path>& paths : view.port_to_gpu) {
    for (const Path& path : paths) links.insert(path.links.begin(), path.links.end());
  }
  inbound_links_.resize(view.hardware->vertices.size());
  for (const int link : links) inbound_links_[view.hardware->links[link].from].push_back(link);
}

Packer::Outcome Packer::attempt(const Terms& terms, ChannelRange range, int steps, Graph& best) {
  terms_ = terms;
  range_ = range;
  steps_ = steps;
  best_ = &best;
  has_max_channels_ = false;
  moves_ = list_moves();
  channels_.assign(range.max + 1, {});
  visited_.assign(range.max + 1, std::vector<bool>(view_.size()));
  if (view_.uses_network() && ports_listed_for_ != terms.inter_type) {
    ports_listed_for_ = terms.inter_type;
    std::vector<int> all(view_.size());
    std::iota(all.begin(), all.end(), 0);
    entries_ = ports_to_try(view_, all, terms.inter_type);
    exits_.clear();
    for (const int gpu : all) exits_.push_back(ports_to_try(view_, {gpu}, terms.inter_type));
  }
  open_channel();
  return {has_max_channels_, steps_};
}

std::vector<Packer::Move> Packer::list_moves() const {
  const bool has_network = view_.uses_network();
  if (terms_.pattern == Pattern::kNvls) {
    return has_network ? std::vector{Move::kLeave, Move::kMulticast, Move::kFinish}
                       : std::vector{Move::kMulticast, Move::kFinish};
  }
  std::vector<Move> moves(view_.size() - 1, Move::kNextGpu);
  if (has_network && terms_.pattern == Pattern::kRing) {
    moves.push_back(Move::kLeave);
  } else if (has_network && terms_.pattern == Pattern::kTree) {
    moves.insert(moves.begin(), Move::kLeave);
  } else if (has_network) {
    moves.insert(moves.begin() + 1, Move::kLeaveRest);
    moves.insert(moves.begin(), Move::kLeaveHalf);
  }
  const bool is_loop = !has_network && terms_.pattern == Pattern::kRing;
  moves.push_back(is_loop ? Move::kCloseLoop : Move::kEndChain);
  moves.push_back(Move::kFinish);
  return moves;
}

// Reserves a path's bandwidth while `next` explores what may follow.
template <class Next>
void Packer::cross(const Path& path, const Demand& demand, float bandwidth, Next next) {
  if (steps_ <= 0 || !capacity_.reserve(demand, bandwidth)) return;
  hops_ += path.hops;
  next();
  hops_ -= path.hops;
  capacity_.release(demand, bandwidth);
}

// A tree carries data both ways, so its path back must be within the limit too.
bool Packer::allows(const Path& path, const Path& back, PathType limit) const {
  const bool is_tree = terms_.pattern != Pattern::kRing && terms_.pattern != Pattern::kNvls;
  return path.type <= limit && (!is_tree || back.type <= limit);
}

void Packer::open_channel() {
  if (!view_.uses_network()) return open_inside_node();
  if (terms_.pattern == Pattern::kNvls) return open_at_head();
  if (!can_enter()) return;
  // Each channel starts one further down the list, which spreads them over the NICs.
  for (std::size_t turn = 0; turn < entries_.size() && (steps_ > 0 || finished_ == 0); ++turn) {
    const int port = entries_[(finished_ + turn) % entries_.size()];
    if (may_enter_by(port)) open_at_port(port);
  }
}

void Packer::open_inside_node() {
  if (terms_.pattern == Pattern::kNvls) return start_at(finished_, Order::kFree);
  if (finished_ == 0) {
    start_at(0, Order::kAsListed);
  } else {
    start_at(previous().gpus.front(), Order::kAsBefore);
    if (terms_.same_channels) return;
  }
  for (int gpu = 0; gpu < view_.size() && steps_ > 0; ++gpu) start_at(gpu, Order::kFree);
}

void Packer::open_at_port(int port) {
  current().entry = port;
  if (finished_ > 0 && terms_.same_channels) {
    return start_at(previous().gpus.front(), Order::kAsBefore);
  }
  if (finished_ == 0 && !view_.has_switch()) {
    const int steps = std::exchange(steps_, kStepsForListedOrder);
    start_at(0, Order::kAsListed);
    steps_ = has_max_channels_ ? 0 : steps;
  }
  for (const int gpu : first_gpus_[port]) start_at(gpu, Order::kFree);
}

// NVLS takes the first port whose local GPU is not yet a head, and tries no other.
void Packer::open_at_head() {
  if (finished_ >= std::ssize(entries_)) return;
  for (std::size_t turn = 0; turn < entries_.size(); ++turn) {
    const int port = entries_[(finished_ + turn) % entries_.size()];
    const auto has_same_head = [&](const Channel& channel) {
      return channel.gpus.front() == local_gpus_[port];
    };
    if (may_enter_by(port) && local_gpus_[port] >= 0 &&
        std::none_of(channels_.begin(), channels_.begin() + finished_, has_same_head)) {
      current().entry = port;
      return start_at(local_gpus_[port], Order::kFree);
    }
  }
}

void Packer::start_at(int gpu, Order order) {
  if (!view_.uses_network()) return visit(gpu, 0, order);
  const int port = current().entry;
  const Path& path = view_.port_to_gpu[port][gpu];
  if (!allows(path, view_.gpu_to_port[gpu][port], terms_.inter_type)) return;
  cross(path, demands_.port_to_gpu[port][gpu], terms_.inter_bandwidth,
        [&] { visit(gpu, 0, order); });
}

void Packer::visit(int gpu, std::size_t next_move, Order order) {
  current().gpus.push_back(gpu);
  visited_[finished_][gpu] = true;
  make_move(next_move, order);
  visited_[finished_][gpu] = false;
  current().gpus.pop_back();
}

void Packer::make_move(std::size_t move, Order order) {
  if (steps_ <= 0) return;
  --steps_;
  const int first = current().gpus.front();
  const int last = current().gpus.back();
  const auto go_on = [&] { make_move(move + 1, order); };
  switch (moves_[move]) {
    case Move::kNextGpu: return go_to_next_gpu(move, order);
    case Move::kLeave:
    case Move::kLeaveHalf:
    case Move::kLeaveRest: return leave(move, order);
    case Move::kCloseLoop:
      if (view_.gpu_to_gpu[last][first].type > terms_.intra_type) return;
      return cross(view_.gpu_to_gpu[last][first], demands_.gpu_to_gpu[last][first],
                   terms_.intra_bandwidth, go_on);
    case Move::kMulticast:
      for (const Path& path : view_.gpu_to_switch) {
        if (path.type > terms_.intra_type) return;
      }
      return cross({}, demands_.multicast[first], terms_.intra_bandwidth, go_on);
    case Move::kEndChain: return go_on();
    case Move::kFinish: return finish_channel();
  }
}

void Packer::go_to_next_gpu(std::size_t move, Order order) {
  const int from = current().gpus.back();
  const auto go_to = [&](int gpu) {
    const Path& path = view_.gpu_to_gpu[from][gpu];
    if (!allows(path, view_.gpu_to_gpu[gpu][from], terms_.intra_type)) return;
    cross(path, demands_.gpu_to_gpu[from][gpu], terms_.intra_bandwidth,
          [&] { visit(gpu, move + 1, order); });
  };
  const int position = current().gpus.size();
  if (order == Order::kAsListed) return go_to(position);
  if (order == Order::kAsBefore) return go_to(previous().gpus[position]);

  const Move next = moves_[move + 1];
  const bool ends_at_nic = view_.uses_network() && terms_.pattern == Pattern::kRing;
  const NicNeed need = next == Move::kLeave || next == Move::kLeaveRest ? NicNeed::kAtNextGpu
                       : ends_at_nic                                    ? NicNeed::kLater
                                                                        : NicNeed::kNever;
  for (const int gpu :
       next_gpus_to_try(view_, capacity_, terms_.pattern, current(), visited_[finished_], need)) {
    go_to(gpu);
  }
}

void Packer::leave(std::size_t move, Order order) {
  const int gpu = current().gpus.back();
  const float bandwidth = terms_.inter_bandwidth / (moves_[move] == Move::kLeave ? 1 : 2);
  for (const int port : exits_[gpu]) {
    const Path& path = view_.gpu_to_port[gpu][port];
    if ((moves_[move] == Move::kLeaveRest && port != current().exit) || !may_leave_by(port) ||
        !allows(path, view_.port_to_gpu[port][gpu], terms_.inter_type)) {
      continue;
    }
    cross(path, demands_.gpu_to_port[gpu][port], bandwidth, [&] {
      current().exit = port;
      make_move(move + 1, order);
    });
  }
}

void Packer::finish_channel() {
  ++finished_;
  if (finished_ >= range_.min && is_better_than_best()) {
    best_->terms = terms_;
    best_->channels.assign(channels_.begin(), channels_.begin() + finished_);
    if (view_.uses_network()) best_->nic_latency = view_.port(previous().entry).latency;
    best_hops_ = hops_;
    if (finished_ == range_.max) {
      has_max_channels_ = true;
      steps_ = 0;
    }
  }
  if (finished_ < range_.max) open_channel();
  --finished_;
}

bool Packer::is_second_of_pair() const {
  return terms_.pattern == Pattern::kRing && terms_.cross_nic == CrossNic::kIfFaster &&
         finished_ % 2 == 1;
}

// Whether links with room still lead from any port to any GPU. A start that does not fit costs no
// step, so the budget would not limit trying every port with every GPU.
bool Packer::can_enter() const {
  const Hardware& hardware = *view_.hardware;
  std::vector<bool> is_reached(hardware.vertices.size());
  for (std::vector<int> waiting = view_.ports; !waiting.empty();) {
    const int vertex = waiting.back();
    waiting.pop_back();
    if (hardware.vertices[vertex].kind == Vertex::Kind::kGpu) return true;
    for (const int link : inbound_links_[vertex]) {
      const int next = hardware.links[link].to;
      if (is_reached[next] || !capacity_.has_room(link, terms_.inter_bandwidth)) continue;
      is_reached[next] = true;
      waiting.push_back(next);
    }
  }
  return false;
}

// Two nets can be one physical port, so the channels that enter by either count against its
// bandwidth. The library counts whole GB/s here.
bool Packer::may_enter_by(int port) const {
  if (is_second_of_pair() && port != previous().exit) return false;
  const auto entries = 1 + std::count_if(channels_.begin(), channels_.begin() + finished_,
                                         [&](const Channel& channel) {
                                           return view_.are_one_port(channel.entry, port);
                                         });
  return entries * static_cast<int>(terms_.inter_bandwidth) <= view_.port(port).bandwidth();
}

bool Packer::may_leave_by(int port) const {
  const int entry = current().entry;
  if (view_.rules().knows_rails_and_planes) {
    const auto [low, high] = std::minmax(view_.port(port).plane, view_.port(entry).plane);
    if (low >= 0 && low != high) return false;
  }
  if (terms_.pattern == Pattern::kTree) return port == entry;
  if (is_second_of_pair()) return port == previous().entry;
  return terms_.cross_nic != CrossNic::kNever || is_on_same_rail(port, entry);
}

bool Packer::is_on_same_rail(int a, int b) const {
  const auto [low, high] = std::minmax(view_.port(a).rail, view_.port(b).rail);
  return view_.rules().knows_rails_and_planes && low >= 0 ? low == high : view_.are_one_port(a, b);
}

bool Packer::is_better_than_best() const {
  const Terms& known = best_->terms;
  if (terms_.pattern == Pattern::kNvls) {
    return finished_ > best_->size() ||
           finished_ * terms_.inter_bandwidth > best_->size() * known.inter_bandwidth;
  }
  const float bandwidth = finished_ * terms_.intra_bandwidth;
  if (bandwidth != best_->bandwidth()) return bandwidth > best_->bandwidth();
  if (view_.rules().prefers_even_channel_counts && best_->size() % 2 == 0 && finished_ % 2 == 1 &&
      finished_ < std::ssize(view_.ports)) {
    return false;
  }
  if (terms_.pattern == known.pattern && terms_.cross_nic == known.cross_nic &&
      hops_ < best_hops_) {
    return true;
  }
  return view_.rules().breaks_ties_by_fabric_hops && finished_ == best_->size() &&
         fabric_hops(channels_, finished_) > fabric_hops(best_->channels, finished_);
}

// RCCL counts the hop from the last GPU back to the first, even in a tree.
int Packer::fabric_hops(const std::vector<Channel>& channels, int count) const {
  int hops = 0;
  for (int channel = 0; channel < count; ++channel) {
    int from = channels[channel].gpus.back();
    for (const int to : channels[channel].gpus) {
      hops += view_.gpu_to_gpu[std::exchange(from, to)][to].links.size() == 1 ? 1 : 0;
    }
  }
  return hops;
}

}  // namespace ringside::topology
