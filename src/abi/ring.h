// The ring: the file that one process of the job maps and updates in place, and that the agent (or
// `ringside why`, when there is no agent) reads.
//
// Contract
// - Only the process writes. It never waits for a reader, and readers leave no trace.
// - Every field is accessed through abi/shared_memory.h. The file is consistent at any instant,
//   so it can be read after SIGKILL.
// - Communicators and lanes are appended. Once a table is full, those of the communicator that was
//   closed longest ago are reused. Calls overwrite the oldest call. Proxy operations overwrite the
//   oldest one that is no longer needed.
// - Slot serials count from 1, and serial n lives at n modulo the table's size.
// - Times are the process's CLOCK_MONOTONIC.
// - What does not fit is counted in `Losses`.
// A ring can end up in a recording. It may grow at its end, and give unused bytes a meaning if 0
// means what it did; any other change of layout is a new kFormatVersion.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "abi/api_slots.h"
#include "abi/python_slots.h"
#include "abi/ring_names.h"
#include "abi/slots.h"
#include "base/clock.h"
#include "base/machine.h"
#include "base/types/gpu_state.h"

namespace ringside {

inline constexpr std::uint64_t kRingMagic = 0x474e4952'45444953;  // "SIDERING"
inline constexpr Nanoseconds kHeartbeatPeriod = 100 * kMillisecond;

// Written before the ring becomes visible. Only the library's fields may change later.
struct RingIdentity {
  std::uint64_t magic = kRingMagic;
  std::uint32_t version = kFormatVersion;
  std::int32_t pid = 0;
  // Random. Its low bits are the tag in this process's handles.
  std::uint64_t process_id = 0;
  std::uint64_t pid_namespace = 0;
  std::uint64_t time_namespace = 0;
  Nanoseconds started = 0;
  Nanoseconds epoch_offset = 0;
  HostName host{};
  BootId boot{};
  std::int32_t library_version = 0;
  Vendor vendor = Vendor::kUnknown;
  std::uint8_t abi = 0;
  // The file reaches to the end of `Ring::api`, and to the end of the ring.
  Flag has_api = 0;
  Flag is_whole = 0;
  // NAME=VALUE, each followed by a NUL.
  std::array<char, 8016> environment{};
};
static_assert(sizeof(RingIdentity) == 8192);

struct RingStatus {
  // A robust futex, held while a communicator is open: the kernel sets FUTEX_OWNER_DIED and wakes
  // its waiter at the very start of the process's death. 0 when not held.
  std::uint32_t lifeline = 0;
  // As wait(2) would give it. Valid once `exited` is set, which exit(3) does.
  std::int32_t wait_status = 0;
  Nanoseconds exited = 0;
  // Renewed every kHeartbeatPeriod while the lifeline is held.
  Nanoseconds heartbeat = 0;
  std::uint32_t communicators = 0;
  // May exceed the table's size.
  std::uint32_t lanes = 0;
  Losses losses;
  KernelEvents kernel_events = KernelEvents::kOn;
  // Calls do get marks on their streams, or kernel events.
  Flag kernel_seen = 0;
  std::array<std::uint8_t, 2> unused{};
  std::uint32_t communicators_reused = 0;
  // The last serials taken. Different threads advance them, so each has a cache line.
  alignas(64) std::uint64_t calls = 0;
  alignas(64) std::uint64_t proxy_operations = 0;
  // When the GPU last ended a call whose slot had been overwritten.
  Nanoseconds overwritten_call_ended = 0;
};
static_assert(sizeof(RingStatus) == 192);

struct Ring {
  // The last slot is never used.
  static constexpr std::size_t kCommunicators = kEarlierCommunicators + 1;
  static constexpr std::size_t kLanes = 20480;
  static constexpr std::size_t kCalls = 32768;
  static constexpr std::size_t kProxyOperations = 32768;

  RingIdentity identity;
  RingStatus status;
  std::array<CommunicatorSlot, kCommunicators> communicators;
  std::array<LaneSlot, kLanes> lanes;
  std::array<CallSlot, kCalls> calls;
  std::array<ProxySlot, kProxyOperations> proxy_operations;
  // Absent, or a hole in the file, unless the process uses RCCL.
  std::array<RcclProxySlot, kProxyOperations> rccl_operations;
  ApiSlots api;
  PythonSlots python;
  PendingKernel kernel;
};
static_assert(sizeof(Ring) < 16 * kMebibyte);

constexpr std::size_t ring_file_size(const RingIdentity& identity) {
  if (identity.is_whole != 0) return sizeof(Ring);
  if (identity.has_api != 0) return offsetof(Ring, python);
  return identity.vendor == Vendor::kRccl ? offsetof(Ring, api) : offsetof(Ring, rccl_operations);
}

}  // namespace ringside
