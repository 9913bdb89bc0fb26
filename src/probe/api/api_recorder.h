#pragma once

#include "probe/call_recorder.h"

namespace ringside::probe {

// The ranks that must all make one blocking call or share one communicator, and our rank there.
struct Rendezvous {
  std::uint64_t id = 0;
  std::int32_t rank = 0;
  std::int32_t size = 0;
};

// Records blocking calls, and any that fail.
class ApiRecorder {
 public:
  explicit ApiRecorder(const RingWriter& writer) : writer_(writer) {}

  // Returns the call's serial.
  std::uint64_t begin(ApiAction action, const char* name, Handle communicator, std::uint16_t site,
                      const Rendezvous& rendezvous = {}, bool has_graphs = false) {
    ApiSlots& slots = writer_.ring().api;
    ApiSlot call{.serial = shared::claim(slots.calls_begun),
                 .began = writer_.now(),
                 .rendezvous = rendezvous.id,
                 .rank = rendezvous.rank,
                 .size = rendezvous.size,
                 .thread = current_thread(),
                 .site = site,
                 .action = action,
                 .has_graphs = static_cast<Flag>(has_graphs)};
    if (writer_.communicator(communicator) != nullptr) {
      call.communicator = communicator.communicator_index() + 1;
    }
    assign_text(call.name, name);
    shared::publish(slots.calls[call.serial % ApiSlots::kCalls], call);
    return call.serial;
  }

  void set_in_background(std::uint64_t serial, bool is_so) {
    if (ApiSlot* slot = find(serial)) shared::store(slot->in_background, static_cast<Flag>(is_so));
  }

  void set_message(std::uint64_t serial, std::string_view message) {
    ApiSlot* slot = find(serial);
    if (slot == nullptr) return;
    ApiSlot call = shared::copy_out(*slot);
    assign_text(call.message, message);
    shared::copy_in(*slot, call);
  }

  void end(std::uint64_t serial, int result, std::string_view message = {}) {
    ApiSlot* slot = find(serial);
    if (slot == nullptr) return;
    set_message(serial, message);
    shared::store(slot->result, result);
    shared::store(slot->returned, writer_.now());
  }

 private:
  ApiSlot* find(std::uint64_t serial) {
    ApiSlot& slot = writer_.ring().api.calls[serial % ApiSlots::kCalls];
    return serial != 0 && shared::load(slot.serial) == serial ? &slot : nullptr;
  }

  const RingWriter& writer_;
};

}  // namespace ringside::probe
