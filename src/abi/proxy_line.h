// A proxy operation in the words of RCCL's proxy trace (plugins/profiler/proxytrace), so that
// scripts written for that read ours. The probe uses this too, so it needs only the C runtime.
#pragma once

#include <array>
#include <cstdint>

#include "abi/slots.h"

namespace ringside {

struct Ring;

// RCCL keeps this many finished operations per communicator.
inline constexpr std::size_t kFinishedProxyOperationsKept = 32;

struct ProxyOperation : ProxySlot {
  // Valid if has_rccl_counters.
  RcclProxySlot rccl;

  bool operator==(const ProxyOperation&) const = default;
};

// Reads one proxy slot. The result's serial is 0 unless the operation has begun and is intact.
ProxyOperation read_proxy_operation(const Ring& ring, std::size_t index);

// POSTING, RECEIVING, FLUSHING, WAITING_GPU, SENDING or DONE.
const char* proxy_status(const ProxyOperation& operation);

struct ProxyLine {
  const ProxyOperation* operation = nullptr;
  std::uint64_t communicator_id = 0;
  // "<communicator:operation:id>", set by sort_proxy_lines.
  std::array<char, 64> key{};
};

// Numbers the lines of each operation in the order they were queued, then sorts by key as text.
void sort_proxy_lines(ProxyLine* lines, std::size_t count);

using ProxyText = std::array<char, 512>;

// Neither text ends in a newline.
ProxyText proxy_dump_header(std::size_t line_count);
ProxyText format_proxy_line(const ProxyLine& line, Nanoseconds epoch_offset);

}  // namespace ringside
