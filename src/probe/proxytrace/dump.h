#pragma once

#include "probe/nccl/abi.h"
#include "probe/ring_writer.h"

namespace ringside::probe {

enum class DumpWhen : std::uint8_t { kAlways, kStuck };

// Logs a communicator's active and last finished proxy operations, and those that this process runs
// for other ranks, a line at a time: the logger holds 1 KiB. The proxy threads are not held up.
void dump_proxy_trace(const RingWriter& writer, Handle communicator, nccl::Logger logger,
                      DumpWhen when);

}  // namespace ringside::probe
