// The buffers that CUPTI fills. It asks for them and returns them on any thread, also the job's, so
// that takes no lock, and their records are read later.
#pragma once

#include <span>

#include "probe/cupti/abi.h"

namespace ringside::cupti {

// CUPTI's callbacks. If it gets no buffer, CUPTI counts the records that it drops.
void lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records);
void take_back_buffer(void* context, std::uint32_t stream, std::uint8_t* buffer, std::size_t size,
                      std::size_t used);

// Reads buffers in the order in which they came back. For one thread at a time.
void read_returned_buffers(void (*read)(std::span<std::uint8_t> records));
// Ensures that none of our buffers is ever returned to the job's callback.
void stop_lending();

}  // namespace ringside::cupti
