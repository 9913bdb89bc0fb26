#include "probe/lanes.h"

#include <utility>

#include "abi/shared_memory.h"
#include "probe/hints.h"

namespace ringside::probe {

namespace {

void write_digest(LaneSlot& lane, const Digest& digest) {
  shared::store(lane.revision, shared::load(lane.revision) + 1);
  shared::copy_in(lane.digest, digest);
  shared::store(lane.revision, 2 * digest.calls);
}

std::uint64_t push(LaneSlot& lane, const Signature& call) {
  // Only this thread writes the lane, so it may read it plainly.
  Digest digest = lane.digest;
  digest.push(call);
  write_digest(lane, digest);
  return digest.calls;
}

}  // namespace

LaneSlot* Lanes::find_or_add(SeriesKey key, std::size_t limit) {
  OfCommunicator& own = of_communicators_[key.communicator];
  Entry& place = key.kind == SeriesKind::kCollectives  ? own.collectives
                 : key.kind == SeriesKind::kReductions ? own.reductions
                                                       : place_by_peer(key);
  Entry entry = shared::load(place);
  if (rarely(entry == 0)) shared::store(place, entry = add(key, limit));
  return entry != 0 ? &ring_.lanes[entry - 1] : nullptr;
}

[[gnu::noinline]] Lanes::Entry& Lanes::place_by_peer(SeriesKey key) {
  Entry* place = &of_communicators_[key.communicator].by_peer;
  for (std::uint64_t way = scramble(key.packed());; way >>= 1) {
    const Entry entry = shared::load(*place);
    if (entry == 0 || ring_.lanes[entry - 1].key == key) return *place;
    place = &children_[entry - 1][way & 1];
  }
}

std::size_t Lanes::in_use() const {
  const std::uint64_t reused = shared::load(reused_count_);
  return std::min<std::size_t>(shared::load(ring_.status.lanes), Ring::kLanes) -
         (shared::load(released_count_) - reused);
}

Lanes::Entry Lanes::take_new() {
  // Threads that drive different GPUs must not share a cache line, so their first lanes lie between
  // unused ones.
  constexpr std::uint32_t kMostSpacedLanes = 256;
  const pthread_t self = pthread_self();
  shared::replace(first_adder_, pthread_t{}, self);
  if (shared::load(first_adder_) != self) shared::store(has_several_adders_, true);
  const std::uint32_t taken = shared::load(ring_.status.lanes);
  if (taken >= Ring::kLanes) return 0;
  const std::uint32_t gap =
      shared::load(has_several_adders_) && taken > 0 && taken < kMostSpacedLanes ? 1 : 0;
  const std::uint32_t entry = shared::claim(ring_.status.lanes, 1 + 2 * gap) - gap;
  return entry <= Ring::kLanes ? static_cast<Entry>(entry) : 0;
}

Lanes::Entry Lanes::take_released() {
  for (;;) {
    const std::uint64_t reused = shared::load(reused_count_);
    if (reused == shared::load(released_count_)) return 0;
    const Entry entry = shared::load(released_[reused % Ring::kLanes]);
    if (shared::replace(reused_count_, reused, reused + 1)) return entry;
  }
}

[[gnu::cold, gnu::noinline]] Lanes::Entry Lanes::add(SeriesKey key, std::size_t limit) {
  if (in_use() >= limit) return 0;
  Entry entry = take_released();
  if (entry == 0) entry = take_new();
  if (entry != 0) shared::copy_in(ring_.lanes[entry - 1], {.key = key, .digest = {}});
  return entry;
}

void Lanes::release_tree(Entry root) {
  if (root == 0) return;
  for (Entry& child : children_[root - 1]) release_tree(std::exchange(child, 0));
  shared::copy_in(ring_.lanes[root - 1], {});
  shared::store(released_[released_count_ % Ring::kLanes], root);
  shared::increment(released_count_);
}

void Lanes::release(std::uint16_t communicator) {
  const OfCommunicator own = std::exchange(of_communicators_[communicator], {});
  for (const Entry root : {own.collectives, own.reductions, own.by_peer}) release_tree(root);
}

LaneSlot* Lanes::find_or_count_loss(SeriesKey key) {
  LaneSlot* lane = find_or_add(key, Ring::kLanes);
  if (rarely(lane == nullptr)) {
    shared::claim(ring_.status.losses.lanes);
    shared::store(ring_.communicators[key.communicator].lanes_incomplete, 1);
  }
  return lane;
}

std::uint64_t Lanes::append(SeriesKey key, const Signature& call) {
  LaneSlot* lane = find_or_count_loss(key);
  return lane != nullptr ? push(*lane, call) : 0;
}

[[gnu::noinline]] std::uint64_t Lanes::advance(SeriesKey key, std::int64_t count) {
  LaneSlot* lane = find_or_count_loss(key);
  if (lane == nullptr) return 0;
  Digest digest;
  digest.calls = lane->digest.calls + count;
  write_digest(*lane, digest);
  return digest.calls;
}

bool Lanes::remove_last(SeriesKey key, std::uint64_t sequence, const Signature& call) {
  LaneSlot* lane = find_or_add(key, 0);
  if (lane == nullptr || sequence == 0 || shared::load(lane->digest.calls) != sequence) {
    return false;
  }
  Digest digest = shared::copy_out(lane->digest);
  digest.pop(call);
  write_digest(*lane, digest);
  return true;
}

void Lanes::append_reduction(std::uint16_t communicator, std::uint64_t sequence,
                             const Signature& call) {
  // Series of reductions must not crowd out the lanes that a verdict cannot do without.
  const std::size_t limit = sequence == 1 ? Ring::kLanes - Ring::kLanes / 8 : 0;
  LaneSlot* lane = find_or_add({communicator, SeriesKind::kReductions}, limit);
  if (lane != nullptr && shared::load(lane->digest.calls) + 1 == sequence) push(*lane, call);
}

}  // namespace ringside::probe
