#pragma once

#include "abi/ring.h"
#include "abi/shared_memory.h"
#include "probe/handle.h"
#include "probe/hints.h"
#include "probe/quick_clock.h"

namespace ringside::probe {

// The ring is too large to stay in the cache, and other threads take its lines away. So what is
// about to be written is fetched while other work goes on.
template <class Record>
void prepare_to_write(const Record& record) {
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t offset = 0; offset < sizeof record; offset += kCacheLine) {
    processor::prefetch_for_writing(reinterpret_cast<const char*>(&record) + offset);
  }
}

// What the recorders of one process share: its ring, its clock, and the meaning of its handles.
class RingWriter {
 public:
  using Clock = Nanoseconds (*)();

  RingWriter(Ring& ring, Clock clock)
      : ring_(ring), clock_(clock), tag_(tag_of(ring.identity.process_id)) {}

  Ring& ring() const { return ring_; }
  // The quick clock replaces `clock` while the lifeline's thread keeps it fitted.
  QuickClock& quick_clock() { return quick_clock_; }
  Nanoseconds now() const {
    return quick_clock_.at(processor::ticks(), [this] { return slow_now(); });
  }
  std::uint32_t tag() const { return tag_; }

  Handle make(Handle::Kind kind, std::uint64_t payload) const { return {kind, tag_, payload}; }

  // kNull for the handles of other processes.
  Handle::Kind kind_of(Handle handle) const {
    return handle.tag() == tag_ ? handle.kind() : Handle::Kind::kNull;
  }

  bool is(Handle::Kind kind, Handle handle) const { return handle.is(kind, tag_); }

  CommunicatorSlot* communicator(Handle handle) const {
    const bool valid = usually(is(Handle::Kind::kCommunicator, handle)) &&
                       handle.communicator_index() < Ring::kCommunicators;
    return usually(valid) ? &ring_.communicators[handle.communicator_index()] : nullptr;
  }

  // Null once the call has been overwritten.
  CallSlot* call(std::uint64_t serial) const {
    CallSlot& slot = ring_.calls[serial % Ring::kCalls];
    return usually(serial != 0) && usually(shared::load(slot.serial) == serial) ? &slot : nullptr;
  }

 private:
  [[gnu::cold, gnu::noinline]] Nanoseconds slow_now() const { return clock_(); }

  Ring& ring_;
  Clock clock_;
  std::uint32_t tag_;
  QuickClock quick_clock_;
};

}  // namespace ringside::probe
