// One thing that a GPU or its runtime did, in no vendor's terms. It needs only the C runtime.
#pragma once

#include <array>
#include <cinttypes>
#include <cstdio>

#include "base/clock.h"

namespace ringside::gpu {

// Recordings store the numbers of these two.
enum class ActivityKind : std::uint8_t { kCall, kKernel, kCopy, kFill, kAllocation, kRelease };
enum class Memory : std::uint8_t { kUnknown, kHost, kDevice, kManaged };

constexpr bool changes_memory(ActivityKind kind) {
  return kind == ActivityKind::kAllocation || kind == ActivityKind::kRelease;
}

// A GPU's PCI address. 0 stands for none, since that address is a host bridge's.
using BusId = std::uint64_t;

constexpr BusId bus_id(std::uint64_t domain, std::uint64_t bus, std::uint64_t device,
                       std::uint64_t function = 0) {
  return domain << 16 | bus << 8 | device << 3 | function;
}

// "0000:3b:00.0", or "unknown".
inline std::array<char, 24> bus_id_text(BusId id) {
  std::array<char, 24> text{"unknown"};
  if (id != 0) {
    std::snprintf(text.data(), text.size(), "%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64 ".%" PRIx64,
                  id >> 16, id >> 8 & 0xff, id >> 3 & 0x1f, id & 7);
  }
  return text;
}

// What does not apply, or is not known, stays 0.
struct Activity {
  ActivityKind kind = ActivityKind::kCall;
  // Of a copy. A fill, an allocation and a release have only `to`.
  Memory from = Memory::kUnknown;
  Memory to = Memory::kUnknown;
  // Of a call: who made it, as gettid() says.
  std::int32_t thread = 0;
  // CLOCK_MONOTONIC. An allocation and a release have only `begin`.
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  // The same for a call and for all that it caused.
  std::uint64_t correlation = 0;
  BusId device = 0;
  // The runtime's number for the stream or queue.
  std::uint64_t stream = 0;
  // Not 0 if it ran as part of a graph.
  std::uint64_t graph = 0;
  // A release needs only its address: its size and device are those of the allocation.
  std::uint64_t bytes = 0;
  std::uint64_t address = 0;
  // Of a call: what it returned.
  std::int64_t result = 0;
};

inline constexpr std::size_t kMostCounters = 32;

// What one hardware counter has counted in one run of a kernel.
struct CounterReading {
  // CLOCK_MONOTONIC.
  Nanoseconds launched = 0;
  // As in the kernel's Activity.
  std::uint64_t correlation = 0;
  BusId device = 0;
  double value = 0;
};

}  // namespace ringside::gpu
