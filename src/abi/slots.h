// The entries of the ring's tables (abi/ring.h has the contract). A recording's rows begin with the
// same fields, and store them in an order of their own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "base/clock.h"
#include "base/types/collectives.h"
#include "base/types/digest.h"

namespace ringside {

inline constexpr std::uint32_t kFormatVersion = 1;

// Whether the process records when its calls start and end on the GPU. Any other number in a
// recording means that it did not.
enum class KernelEvents : std::uint8_t { kOn, kSwitchedOff, kUnsupported = 3 };

struct Losses {
  std::uint64_t communicators = 0;
  std::uint64_t lanes = 0;
  std::uint64_t proxy_operations = 0;

  bool operator==(const Losses&) const = default;
};

// The index that stands for all communicators whose slots were reused.
inline constexpr std::uint16_t kEarlierCommunicators = 12287;

using BusId = std::array<char, 19>;

// The part of the probe that has reported a communicator.
enum class ReportedBy : std::uint8_t {
  kPlugin,
  // Only the hooks.
  kApi,
  kMpi,
  kTorch,
};

// One rank's membership of a communicator.
struct CommunicatorSlot {
  // The same on all ranks of the communicator.
  std::uint64_t id = 0;
  Nanoseconds created = 0;
  // When the communicator was destroyed or aborted; the library does not say which.
  Nanoseconds closed = 0;
  // -1 and 0 where unknown: before ABI v4, the rank comes with the first call and the size never.
  std::int32_t rank = -1;
  std::int32_t size = 0;
  std::uint16_t nodes = 0;
  CommunicatorKind kind = CommunicatorKind::kPlain;
  std::uint8_t unused = 0;
  std::int32_t thread = 0;
  Flag captured = 0;
  Flag replayed = 0;
  // The hooks missed a graph's capture, so some of its replays may be invisible.
  Flag replays_uncertain = 0;
  // The lane table was full, so some calls have no sequence number.
  Flag lanes_incomplete = 0;
  BusId bus_id{};
  ReportedBy reported_by = ReportedBy::kPlugin;
  std::array<char, 64> name{};

  bool operator==(const CommunicatorSlot&) const = default;
};
static_assert(sizeof(CommunicatorSlot) == 128);

// A lane is the ring's slot for one CallSeries: its number of calls, and their digest.
struct LaneSlot {
  // Twice the number of calls in the digest, plus one while it is being updated.
  std::uint64_t revision = 0;
  SeriesKey key;
  Digest digest;
};
static_assert(sizeof(LaneSlot) == 80);

// How far the host has got with a call's group. A call that the library refused or only simulated
// is discarded, and left out of the recording.
enum class HostPhase : std::uint8_t {
  kUnknown,
  kGrouping,
  kSubmitting,
  kReturned,
  kDiscarded,
  // As kSubmitting, and the stream is still busy with earlier work.
  kAheadOfStream,
  // As with MPI_Bsend: the library copies the message, and may deliver it after the call has ended.
  kBuffered,
};

constexpr bool is_inside(HostPhase phase) {
  return phase == HostPhase::kGrouping || phase == HostPhase::kSubmitting ||
         phase == HostPhase::kAheadOfStream;
}

struct CallSlot {
  std::uint64_t serial = 0;
  // Counts from 1 within the call's series. 0 until known: a send's peer is known only at launch.
  std::uint64_t sequence = 0;
  std::uint64_t count = 0;
  Nanoseconds called = 0;
  // When the library had connected and planned the call. Some calls' launches are never reported.
  Nanoseconds launched = 0;
  // When the stream reached the call and went past it. With kernel events: when the library's
  // polling thread noticed the first channel start and the last one end. With neither, the start is
  // when the proxy first saw the GPU move data.
  Nanoseconds kernel_started = 0;
  Nanoseconds kernel_ended = 0;
  // When one of its proxy operations last finished, or one without a slot last moved. For a request
  // on the host: since when the program has done nothing but test it.
  Nanoseconds proxy_moved = 0;
  // With kernel events, the same times by the GPU: nanoseconds on NVIDIA, wall-clock ticks on AMD.
  // An uneven call on the host has its balance (base/types/digest.h) in the first instead, and 1 in
  // the second.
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
  // The call was numbered at launch, not when it was made, as in communicators with graphs.
  Flag ordered_by_launch = 0;
  std::uint16_t kernels_started = 0;
  std::uint16_t kernels_ended = 0;
  std::uint16_t proxies_queued = 0;
  std::uint16_t proxies_finished = 0;
  // The proxy saw the GPU produce or consume data, which proves that the kernel began.
  Flag moved_data = 0;
  // The operator at the API. Some ranks may not see it, so it is not part of the signature.
  Reduction given_reduction = Reduction::kUnknown;
  // The call site's index plus one, or 0.
  std::uint16_t site = 0;
  // The host runs the call, as in MPI. Its one "kernel" counts as started while the host waits.
  Flag on_host = 0;
  Flag nonblocking = 0;
  // Each peer has its own count, as in AllToAllv. `count` then holds the bytes that are sent.
  Flag uneven = 0;
  // If not 0, the kernel's times are bounds: it began no sooner and ended no later. The error is
  // below two to this power, in nanoseconds, unless the value is kTimesOfReplay.
  std::uint8_t time_error_bits = 0;
  // The tag of an MPI message, negative for any; the bytes that an uneven call receives; the
  // number of signals that a one-sided call gives or awaits; or a LockType.
  std::int64_t detail = 0;

  constexpr Nanoseconds time_error() const { return time_error_of(time_error_bits); }

  constexpr bool kernel_finished() const {
    return kernels_started > 0 && kernels_ended >= kernels_started;
  }

  constexpr SeriesKey series() const { return SeriesKey::of(communicator, function, peer); }

  constexpr Signature signature() const {
    return Signature::of(function, datatype, reduction, peer, uneven != 0 ? 0 : count);
  }

  // The call's entry in the series of reductions; nothing if its operator was not seen.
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

// A proxy thread's work for one call, channel, peer and direction.
struct ProxySlot {
  std::uint64_t serial = 0;
  // The serial of its call, and the index of its communicator, in the process that `origin` tags.
  // With PXN that is another process of this node.
  std::uint64_t call = 0;
  // The call's sequence number; 0 if unknown.
  std::uint64_t sequence = 0;
  std::uint64_t call_bytes = 0;
  Nanoseconds began = 0;
  Nanoseconds moved = 0;
  Nanoseconds last_posted = 0;
  Nanoseconds last_sent = 0;
  StepCounters counters;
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
  // Valid once finished: the time during which the network was sending or receiving a step.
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

inline constexpr int kTagBits = 20;

// Marks the handles of one process, so that those that PXN brings from another are recognised.
constexpr std::uint32_t tag_of(std::uint64_t process_id) {
  return static_cast<std::uint32_t>(process_id >> 1) & ((1U << kTagBits) - 1);
}

}  // namespace ringside
