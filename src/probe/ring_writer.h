#pragma once

#include "format/ring.h"
#include "format/shared_memory.h"
#include "probe/handle.h"

namespace ringside::probe {

// What the recorders of one process share: its ring, its clock, and the meaning of its handles.
class RingWriter {
 public:
  using Clock = Nanoseconds (*)();

  RingWriter(Ring& ring, Clock clock)
      : ring_(ring), clock_(clock), tag_(tag_of(ring.identity.process_id)) {}

  Ring& ring() const { return ring_; }
  Nanoseconds now() const { return clock_(); }
  std::uint32_t tag() const { return tag_; }

  Handle make(Handle::Kind kind, std::uint64_t payload) const { return {kind, tag_, payload}; }

  // kNull for the handles of other processes.
  Handle::Kind kind_of(Handle handle) const {
    return handle.tag() == tag_ ? handle.kind() : Handle::Kind::kNull;
  }

  CommunicatorSlot* communicator(Handle handle) const {
    const bool valid = kind_of(handle) == Handle::Kind::kCommunicator &&
                       handle.communicator_index() < Ring::kCommunicators;
    return valid ? &ring_.communicators[handle.communicator_index()] : nullptr;
  }

  // Null once the call has been overwritten.
  CallSlot* call(std::uint64_t serial) const {
    CallSlot& slot = ring_.calls[serial % Ring::kCalls];
    return serial != 0 && shared::load(slot.serial) == serial ? &slot : nullptr;
  }

 private:
  Ring& ring_;
  Clock clock_;
  std::uint32_t tag_;
};

}  // namespace ringside::probe
