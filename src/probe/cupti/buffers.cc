#include "probe/cupti/buffers.h"

#include <cstdlib>

#include "abi/shared_memory.h"

namespace ringside::cupti {
namespace {

// CUPTI keeps a buffer while any kernel in it has not ended, so on a busy GPU it returns only full
// ones. Small ones keep the recording close behind.
constexpr std::size_t kBufferSize = 256 << 10;
constexpr std::size_t kMostBuffers = 1024;

struct Slot {
  bool is_taken;
  // Allocated at first use, and kept.
  std::uint8_t* bytes;
  std::size_t used;
};

std::array<Slot, kMostBuffers> slots;
// A queue that cannot overflow, since each slot is in it at most once.
std::array<Slot*, kMostBuffers> returned;
std::uint64_t returns = 0;
std::uint64_t returns_read = 0;
bool has_stopped_lending = false;

}  // namespace

void lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  *buffer = nullptr;
  *size = *most_records = 0;
  if (shared::load(has_stopped_lending)) return;
  for (Slot& slot : slots) {
    if (shared::load(slot.is_taken) || !shared::replace(slot.is_taken, false, true)) continue;
    if (slot.bytes == nullptr) {
      shared::store(slot.bytes, static_cast<std::uint8_t*>(std::malloc(kBufferSize)));
    }
    *buffer = slot.bytes;
    *size = *buffer != nullptr ? kBufferSize : 0;
    if (*buffer == nullptr) shared::store(slot.is_taken, false);
    return;
  }
}

void take_back_buffer(void* /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                      std::size_t /*size*/, std::size_t used) {
  for (Slot& slot : slots) {
    if (buffer == nullptr || shared::load(slot.bytes) != buffer) continue;
    slot.used = used;
    shared::store(returned[(shared::claim(returns) - 1) % kMostBuffers], &slot);
    return;
  }
}

void read_returned_buffers(void (*read)(std::span<std::uint8_t> records)) {
  for (const std::uint64_t last = shared::load(returns); returns_read < last; ++returns_read) {
    Slot*& entry = returned[returns_read % kMostBuffers];
    Slot* slot = shared::load(entry);
    if (slot == nullptr) return;
    read({slot->bytes, slot->used});
    shared::store(entry, nullptr);
    shared::store(slot->is_taken, false);
  }
}

void stop_lending() { shared::store(has_stopped_lending, true); }

}  // namespace ringside::cupti
