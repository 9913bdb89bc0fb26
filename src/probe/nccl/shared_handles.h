#pragma once

#include <array>

#include "abi/shared_memory.h"
#include "probe/handle.h"

namespace ringside::probe::nccl {

struct HandlePair {
  std::uint64_t serial = 0;
  void* ours = nullptr;
  void* theirs = nullptr;
  // While 0, the slot may be reused. Else the number of the context that the event belongs to.
  std::uint64_t open_in = 0;
};

// The library has room for one handle per event. With two plugins, it gets the number of a pair.
// A stopped event's pair stays until its slot is needed again, because children name stopped
// parents. Takes no lock.
class SharedHandles {
 public:
  enum class Lifetime : std::uint8_t {
    // Proxy and kernel events. They are so many that they get a table of their own.
    kBrief,
    kParent,
    // A call captured in a graph is the parent of every replay.
    kUntilContextEnds,
  };

  // Returns 0 if there is no room.
  std::uint64_t add(HandlePair pair, Lifetime lifetime) {
    constexpr int kTries = 64;
    const auto table = static_cast<std::size_t>(lifetime);
    for (int tries = 0; tries < kTries; ++tries) {
      const std::uint64_t serial = shared::claim(newest_[table]) * kTableStride + table;
      pair.serial = serial % (std::uint64_t{1} << Handle::kPayloadBits);
      HandlePair& slot = slot_for(pair.serial);
      if (pair.serial == 0 || shared::load(slot.open_in) != 0) continue;
      shared::publish(slot, pair);
      return pair.serial;
    }
    return 0;
  }

  // Null handles if the pair is gone.
  HandlePair find(std::uint64_t serial) {
    const HandlePair pair = shared::read_slot(slot_for(serial));
    return pair.serial == serial ? pair : HandlePair{};
  }

  void stop(std::uint64_t serial) {
    HandlePair& slot = slot_for(serial);
    const bool lasting =
        serial % kTableStride == static_cast<std::size_t>(Lifetime::kUntilContextEnds);
    if (!lasting && shared::load(slot.serial) == serial) shared::store(slot.open_in, 0);
  }

  void end_context(std::uint64_t context) {
    for (std::size_t table = 0; table < kTables; ++table) {
      const std::size_t used = std::min<std::size_t>(shared::load(newest_[table]) + 1, kSlots);
      for (std::size_t index = 0; index < used; ++index) {
        shared::replace<std::uint64_t>(slots_[table][index].open_in, context, 0);
      }
    }
  }

 private:
  static constexpr std::size_t kTables = 3;
  static constexpr std::size_t kTableStride = 4;
  static constexpr std::size_t kSlots = 65536;

  HandlePair& slot_for(std::uint64_t serial) {
    return slots_[serial % kTableStride % kTables][serial / kTableStride % kSlots];
  }

  std::array<std::uint64_t, kTables> newest_{};
  std::array<std::array<HandlePair, kSlots>, kTables> slots_{};
};

}  // namespace ringside::probe::nccl
