// The ring: the file that one process of the job maps and updates in place, and that the agent (or
// `ringside why`, when there is no agent) reads.
//
// Contract
// - Only the process writes. It never waits for a reader, and readers leave no trace.
// - Every field is accessed through format/shared_memory.h. The file is consistent at any instant,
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

#include "format/api_slots.h"
#include "format/digest.h"
#include "format/vocabulary.h"
#include "support/clock.h"
#include "support/machine.h"

namespace ringside {

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::uint64_t kRingMagic = 0x474e4952'45444953;  // "SIDERING"
inline constexpr std::string_view kRingSuffix = ".ring";
inline constexpr Nanoseconds kHeartbeatPeriod = 100 * kMillisecond;

// Whether the process looks for the start and end of its calls on the GPU. Recordings may hold
// further numbers, which all mean that it did not.
enum class KernelEvents : std::uint8_t { kOn, kSwitchedOff, kUnsupported = 3 };

struct Losses {
  std::uint64_t communicators = 0;
  std::uint64_t lanes = 0;
  std::uint64_t proxy_operations = 0;

  bool operator==(const Losses&) const = default;
};

// Written before the ring becomes visible, apart from the library, which a later source may name.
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
  // The file reaches to the end of `Ring::api`.
  Flag has_api = 0;
  std::uint8_t unused = 0;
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
  // How many slots of communicators have been reused.
  std::uint32_t communicators_reused = 0;
  // The last serials taken. Different threads advance them, so each has a cache line.
  alignas(64) std::uint64_t calls = 0;
  alignas(64) std::uint64_t proxy_operations = 0;
  // When the GPU last ended a call whose slot had been overwritten.
  Nanoseconds overwritten_call_ended = 0;
};
static_assert(sizeof(RingStatus) == 192);

using BusId = std::array<char, 19>;

// Who has reported a communicator.
enum class Witness : std::uint8_t {
  kPlugin,
  // Only the hooks.
  kApi,
  kMpi,
  // Nobody: the job model makes these up for the ranks in a blocking call, as to create one.
  kForming,
};

// One rank's membership of a communicator.
struct CommunicatorSlot {
  // The same on all its ranks.
  std::uint64_t id = 0;
  Nanoseconds created = 0;
  // When it was destroyed or aborted; the library does not say which.
  Nanoseconds closed = 0;
  // -1 and 0 where unknown: before ABI v4, the rank comes with the first call and the size never.
  std::int32_t rank = -1;
  std::int32_t size = 0;
  std::int32_t nodes = 0;
  std::int32_t thread = 0;
  Flag captured = 0;
  Flag replayed = 0;
  // The hooks missed a graph's capture, so some of its replays may be invisible.
  Flag replays_uncertain = 0;
  // A lane did not fit, so some calls have no position.
  Flag lanes_incomplete = 0;
  BusId bus_id{};
  Witness witness = Witness::kPlugin;
  std::array<char, 64> name{};

  bool operator==(const CommunicatorSlot&) const = default;
};
static_assert(sizeof(CommunicatorSlot) == 128);

// A lane is a sequence of calls that the library matches by order: all collectives of a
// communicator, or its sends to one peer, or its receives from one.
// kReductions repeats the collectives with their reduction operators, for as long as all are known.
// The last two only count the one-sided signals to a peer, and those awaited from it.
enum class LaneKind : std::uint8_t {
  kCollectives,
  kSends,
  kReceives,
  kReductions,
  kSignals,
  kAwaitedSignals
};

struct LaneKey {
  std::uint16_t communicator = 0;
  LaneKind kind = LaneKind::kCollectives;
  std::int32_t peer = 0;

  constexpr std::uint64_t packed() const {
    return std::uint64_t{communicator} << 32 | static_cast<std::uint64_t>(kind) << 29 |
           (static_cast<std::uint32_t>(peer) & 0x1fffffff);
  }
  bool operator==(const LaneKey&) const = default;
};

struct LaneSlot {
  // Twice the number of calls in the digest, plus one while it is being updated.
  std::uint64_t revision = 0;
  LaneKey key;
  Digest digest;
};
static_assert(sizeof(LaneSlot) == 80);

// How far the host has come with the group that a call ends. A call that the library has refused or
// only simulated is discarded, and no part of a recording.
enum class HostPhase : std::uint8_t { kUnknown, kGrouping, kSubmitting, kReturned, kDiscarded };

struct CallSlot {
  std::uint64_t serial = 0;
  // In its lane, from 1. It is 0 until known: a send's peer, for one, is known only at launch.
  std::uint64_t position = 0;
  std::uint64_t count = 0;
  Nanoseconds issued = 0;
  // When the library had connected and planned it. Some calls are never reported as launched.
  Nanoseconds launched = 0;
  // When its stream reached it and went past it. With kernel events: when the library's polling
  // thread noticed the first channel start and the last one end. With neither, the start is when
  // the proxy first saw the GPU move data.
  Nanoseconds kernel_started = 0;
  Nanoseconds kernel_ended = 0;
  // When one of its proxy operations last finished, or one without a slot last moved.
  Nanoseconds proxy_moved = 0;
  // Of kernel events, the same times on the GPU's clock: nanoseconds on NVIDIA, wall-clock ticks on
  // AMD.
  std::uint64_t device_started = 0;
  std::uint64_t device_ended = 0;
  // Calls of one group share this, and run concurrently.
  std::uint32_t group = 0;
  // Root or peer, as a rank of the communicator; -1 while unknown.
  std::int32_t peer = -1;
  std::int32_t thread = 0;
  std::uint16_t communicator = 0;
  Function function = Function::kUnknown;
  DataType datatype = DataType::kUnknown;
  Reduction reduction = Reduction::kUnknown;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  std::uint8_t channels = 0;
  HostPhase host_phase = HostPhase::kUnknown;
  Flag expects_kernel = 0;
  Flag replay = 0;
  // Its place among this rank's calls is that of its launch, as in communicators with graphs.
  Flag ordered_by_launch = 0;
  std::uint16_t kernels_started = 0;
  std::uint16_t kernels_ended = 0;
  std::uint16_t proxies_queued = 0;
  std::uint16_t proxies_finished = 0;
  // The proxy saw the GPU produce or consume data, which proves that the kernel began.
  Flag moved_data = 0;
  // As the program gave it. Not every rank need see that, so it is no part of the signature.
  Reduction given_reduction = Reduction::kUnknown;
  // Where the program made it: an index in the sites plus one, or 0.
  std::uint16_t site = 0;
  // The host runs it itself, as in MPI. Its one "kernel" has started while the host waits for it.
  Flag on_host = 0;
  Flag nonblocking = 0;
  // Each peer has a count of its own. `count` is then the bytes that it sends.
  Flag uneven = 0;
  // Unless it is 0, the kernel's times are only bounds: it began no sooner and ended no later. They
  // are off by less than two to this power, in nanoseconds, or else are kTimesOfReplay.
  std::uint8_t time_error_bits = 0;
  // The tag of an MPI message, negative for any; the bytes that an uneven call receives; or the
  // number of signals that a one-sided call gives or awaits.
  std::int64_t detail = 0;

  // The times are exact, but are those of the whole replay that the call is part of.
  static constexpr std::uint8_t kTimesOfReplay = 1;

  constexpr Nanoseconds time_error() const {
    return time_error_bits > kTimesOfReplay ? Nanoseconds{1} << std::min<int>(time_error_bits, 56)
                                            : 0;
  }

  constexpr bool kernel_finished() const {
    return kernels_started > 0 && kernels_ended >= kernels_started;
  }

  constexpr LaneKey lane() const {
    if (!is_point_to_point(function)) return {communicator, LaneKind::kCollectives, 0};
    if (is_one_sided(function)) [[unlikely]] {
      const bool waits = function == Function::kWaitSignal;
      return {communicator, waits ? LaneKind::kAwaitedSignals : LaneKind::kSignals, peer};
    }
    return {communicator, function == Function::kSend ? LaneKind::kSends : LaneKind::kReceives,
            peer};
  }

  // A send and its receive have the same signature.
  constexpr Signature signature() const {
    // An unknown function, such as an all-to-all with counts per peer, may differ in all else.
    if (function == Function::kUnknown) [[unlikely]] {
      return {};
    }
    // As a word, since a byte that is set aside and read back as one would stall the processor.
    const unsigned operation = reduces(function) ? static_cast<unsigned>(reduction) & 7 : 0;
    return {is_point_to_point(function) ? Function::kSend : function, datatype,
            static_cast<Reduction>(operation), has_root(function) ? peer : 0,
            uneven != 0 ? 0 : count};
  }

  // Its entry in the lane of reductions, unless the operator was not seen.
  constexpr std::optional<Signature> signature_with_reduction() const {
    Signature full = signature();
    if (reduces(function)) full.reduction = given_reduction;
    if (reduces(function) && given_reduction == Reduction::kUnknown) return std::nullopt;
    return full;
  }

  bool operator==(const CallSlot&) const = default;
};
static_assert(sizeof(CallSlot) == 128);

enum class ProxyPhase : std::uint8_t { kQueued, kActive, kFinished };

// The steps of one transfer that have passed each stage, in the order of the stages.
struct ProxyCounters {
  // Offered to the GPU (send) or to the network (receive).
  std::uint32_t posted = 0;
  // Filled by the GPU (send) or arrived (receive).
  std::uint32_t filled = 0;
  // Handed to the network (send) or to the GPU (receive).
  std::uint32_t transmitted = 0;
  std::uint32_t done = 0;

  bool operator==(const ProxyCounters&) const = default;
};

// A proxy thread's work for one call, channel, peer and direction.
struct ProxySlot {
  std::uint64_t serial = 0;
  // The serial of its call, and the index of its communicator, in the process that `origin` tags.
  // With PXN that is another process of this node.
  std::uint64_t call = 0;
  // Its call's position; 0 if unknown.
  std::uint64_t position = 0;
  std::uint64_t call_bytes = 0;
  Nanoseconds began = 0;
  Nanoseconds moved = 0;
  Nanoseconds last_posted = 0;
  Nanoseconds last_sent = 0;
  ProxyCounters counters;
  std::uint32_t steps = 0;
  std::uint32_t chunk_bytes = 0;
  std::uint32_t step_bytes = 0;
  std::uint32_t origin = 0;
  std::int32_t rank = 0;
  std::int32_t peer = 0;
  std::uint16_t communicator = 0;
  std::uint8_t channel = 0;
  Flag is_send = 0;
  ProxyPhase phase = ProxyPhase::kQueued;
  Function function = Function::kUnknown;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  // How many steps can be in flight at once.
  std::uint8_t window = 0;
  // RCCL's number for the counter that changed last.
  std::uint8_t last_counter = 0;
  Flag has_rccl_counters = 0;
  std::uint8_t unused = 0;
  // Saturates. 0 if the library gives no sizes.
  std::uint32_t network_bytes = 0;
  // Once it has finished: for how long the network held a step, to send it or to fill it.
  Nanoseconds network_time = 0;

  bool operator==(const ProxySlot&) const = default;
};
static_assert(sizeof(ProxySlot) == 128);

// RCCL's numbers for its proxy counters (src/include/proxy_trace/proxy_trace.h).
enum RcclCounter : std::uint8_t {
  kRcclPosted = 0,
  kRcclKernelCopyReady = 1,
  kRcclReceived = 4,
  kRcclTransmitted = 5,
  kRcclFlushed = 6,
  kRcclDone = 7,
  kRcclRecvTail = 8,
  kRcclTailOrHead = 9,
  kRcclFifoSizeOrHeadCache = 10,
  kRcclCounterCount = 11,
  kRcclNoCounter = 100,
};

// What RCCL adds to the proxy slot of the same index, in its own units.
struct RcclProxySlot {
  std::uint64_t communicator_id = 0;
  std::int64_t operation = 0;
  std::int32_t function = 0;
  std::int32_t protocol = 0;
  std::int32_t pattern = 0;
  std::uint32_t total_bytes = 0;
  std::uint32_t step_bytes = 0;
  std::int32_t steps = 0;
  std::array<std::int64_t, kRcclCounterCount> counters{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -1};

  bool operator==(const RcclProxySlot&) const = default;
};
static_assert(sizeof(RcclProxySlot) == 128);

struct Ring {
  static constexpr std::size_t kCommunicators = 12288;
  // The last slot is never used. Its index stands for all communicators whose slots were reused.
  static constexpr std::uint16_t kEarlierCommunicators = kCommunicators - 1;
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
};
static_assert(sizeof(Ring) < 16 * kMebibyte);

constexpr std::size_t ring_file_size(const RingIdentity& identity) {
  if (identity.has_api != 0) return sizeof(Ring);
  return identity.vendor == Vendor::kRccl ? offsetof(Ring, api) : offsetof(Ring, rccl_operations);
}

inline constexpr int kTagBits = 20;

// Marks the handles of one process, so that those that PXN brings from another are recognised.
constexpr std::uint32_t tag_of(std::uint64_t process_id) {
  return static_cast<std::uint32_t>(process_id >> 1) & ((1U << kTagBits) - 1);
}

}  // namespace ringside
