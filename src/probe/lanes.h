#pragma once

#include <pthread.h>

#include <array>

#include "abi/ring.h"

namespace ringside::probe {

// Assigns sequence numbers and keeps digests, in one lane of the ring per CallSeries. Any thread
// may use it, but each communicator only from one thread at a time, as the library demands.
class Lanes {
 public:
  explicit Lanes(Ring& ring) : ring_(ring) {}

  // Returns the call's sequence number, or 0 if there is no room for its lane.
  std::uint64_t append(SeriesKey key, const Signature& call);
  // For a lane without a digest. Returns the new count, or 0 if there is no room.
  std::uint64_t advance(SeriesKey key, std::int64_t count);
  // False if the call with this sequence number is not the last.
  bool remove_last(SeriesKey key, std::uint64_t sequence, const Signature& call);
  // The series ends for good at the first sequence number that is skipped.
  void append_reduction(std::uint16_t communicator, std::uint64_t sequence, const Signature& call);

  std::size_t in_use() const;
  // Frees the lanes of a closed communicator. One thread at a time.
  void release(std::uint16_t communicator);

 private:
  // A lane's index plus one, or 0.
  using Entry = std::uint16_t;
  static_assert(Ring::kLanes < UINT16_MAX);

  struct OfCommunicator {
    Entry collectives;
    Entry reductions;
    // The root of a tree of the other lanes, in which the bits of a key's hash choose the branch.
    Entry by_peer;
  };

  // Adds no lane once `limit` lanes are in use.
  LaneSlot* find_or_add(SeriesKey key, std::size_t limit);
  Entry& place_by_peer(SeriesKey key);
  Entry add(SeriesKey key, std::size_t limit);
  Entry take_new();
  Entry take_released();
  LaneSlot* find_or_count_loss(SeriesKey key);
  void release_tree(Entry root);

  Ring& ring_;
  pthread_t first_adder_{};
  bool has_several_adders_ = false;
  std::array<OfCommunicator, Ring::kCommunicators> of_communicators_{};
  std::array<std::array<Entry, 2>, Ring::kLanes> children_{};
  // A queue, by count modulo the size.
  std::uint64_t released_count_ = 0;
  std::uint64_t reused_count_ = 0;
  std::array<Entry, Ring::kLanes> released_{};
};

}  // namespace ringside::probe
