// What a rank does with other ranks, in no library's terms. Times are nanoseconds since the epoch,
// and 0 where they are not known.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>

#include "base/clock.h"
#include "base/types/digest.h"
#include "base/types/timing.h"
#include "base/types/totals.h"

namespace ringside {

// Indexes into Job::ranks and Job::communicators.
using RankIndex = int;
using CommunicatorIndex = int;

struct Member;

enum class State : std::uint8_t {
  // The program has made the call, and the library has not submitted it.
  kCalled,
  // It waits for its turn on the GPU. On the host, it is posted and no thread waits for it yet.
  kQueued,
  kRunning,
  kDone,
  kFailed,
  // Its source cannot see whether it has finished.
  kUnknown,
};

// What an operation's state rests on.
enum class Evidence : std::uint8_t {
  kNone,
  kHostCall,
  kOpenGroup,
  kInLibrary,
  kNeverSubmitted,
  kDeviceEvent,
  kDataMoved,
  kDataWaits,
  kPendingTransfer,
  kLaterOperation,
  kStreamBehind,
  kNoEnd,
  kStack,
  kPolling,
};

constexpr const char* name_of(State state) {
  return entry_for(std::array{"called", "queued", "running", "done", "failed", "unknown"}, state);
}

// To follow "according to".
constexpr const char* describe(Evidence evidence) {
  return entry_for(
      std::array{
          "nothing recorded", "the call on the host", "its open group",
          "the library, which has not submitted it",
          "the library, which never reported it as submitted", "events on the GPU",
          "the data that it has moved", "data that waits for its GPU",
          "its pending network transfers", "the end of a later call",
          "the library, which has not submitted it, and its stream, which has not reached it",
          "a report that does not show its end", "the rank's stack", "its repeated tests"},
      evidence);
}

// A collective, a send, a receive or another blocking call, by one rank on one communicator.
struct Operation {
  // The builder sets these three.
  const Member* member = nullptr;
  CommunicatorIndex communicator = 0;
  std::uint16_t membership = 0;

  Function function = Function::kUnknown;
  DataType datatype = DataType::kUnknown;
  std::uint64_t count = 0;
  // Root or peer, as a number in the communicator; -1 if it is unknown, or any rank.
  std::int32_t peer = -1;
  // As every rank's source sees it, which is often not at all; and as this rank gave it.
  Reduction reduction = Reduction::kUnknown;
  Reduction given_reduction = Reduction::kUnknown;
  // Each peer has a count of its own. `count` is then the bytes that it sends.
  bool uneven = false;
  // A message's tag, negative for any; the bytes that an uneven call receives; the number of
  // signals that a one-sided call gives or awaits; or a LockType.
  std::int64_t detail = 0;
  // Of an uneven call, if its source knows each peer's size (base/types/digest.h).
  std::optional<std::uint64_t> balance{};
  // An uneven call's `count` and `detail` are known on all members, so their sums must be equal.
  bool has_totals = false;
  // In its series, from 1; 0 if it is not known.
  std::uint64_t sequence = 0;
  // Among all of its process's operations, from 1.
  std::uint64_t serial = 0;

  // At the end of its process's data.
  State state = State::kUnknown;
  Evidence evidence = Evidence::kNone;
  // It is done, but the network has yet to take some of its data.
  bool is_draining = false;
  // A thread runs it, as in MPI, and has `started` it once it waits for it. Otherwise a GPU does.
  bool on_host = false;
  bool nonblocking = false;
  // The operation is part of a graph's replay.
  bool replay = false;
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  // Operations that were submitted together share this, and run concurrently; 0 for none.
  std::uint32_t group = 0;
  std::int32_t thread = 0;
  // In Process::sites; 0 if unknown.
  std::uint16_t site = 0;
  // Unless it is 0, `started` and `ended` are only bounds, or those of the whole replay.
  std::uint8_t time_error_bits = 0;

  Nanoseconds called = 0;
  Nanoseconds queued = 0;
  Nanoseconds started = 0;
  Nanoseconds ended = 0;
  // Since when it is known to have finished. That may follow from the end of a later one.
  Nanoseconds finished = 0;
  // When the network last moved its data.
  Nanoseconds moved = 0;
  // From then until its start, the rank may have been in earlier operations whose ends are not
  // seen.
  Nanoseconds unseen_from = kNever;
  // How long it held its rank up once it was next in line, and when that was over.
  Nanoseconds wait = 0;
  Nanoseconds wait_ended = 0;
  // `started` and `ended` by the GPU's own clock.
  std::uint64_t device_started = 0;
  std::uint64_t device_ended = 0;

  // A send, a receive or a probe that matches by tag.
  bool is_message() const;
  // Whether this message has the tag, or takes any.
  bool fits_tag(std::int64_t tag) const { return detail < 0 || detail == tag; }
  std::uint64_t bytes() const { return count * size_of(datatype); }
  SeriesKey series() const { return SeriesKey::of(membership, function, peer); }
  TrafficTotal traffic() const { return TrafficTotal::of(*this, ended != 0); }
  Signature signature() const {
    return Signature::of(function, datatype, reduction, peer, uneven ? 0 : count);
  }

  bool has_ended_before(Nanoseconds time) const { return ended != 0 && ended < time; }
  bool has_finished_before(Nanoseconds time) const { return finished != 0 && finished < time; }
  bool is_unfinished() const { return state <= State::kRunning; }
  // How far it had come just before `time`, leaving its end aside: kCalled, kQueued, kRunning, or
  // kUnknown if its start cannot be seen.
  State progress_before(Nanoseconds time) const {
    if (state <= State::kQueued) return state;
    if (started != 0) return started < time ? State::kRunning : State::kQueued;
    const bool is_start_seen =
        evidence != Evidence::kPendingTransfer && evidence != Evidence::kNoEnd;
    return state == State::kRunning && is_start_seen ? state : State::kUnknown;
  }

  Nanoseconds last_movement() const { return std::max({called, queued, started, ended, moved}); }
  Nanoseconds time_error() const { return time_error_of(time_error_bits); }
  // Its end is 0 if that was not seen.
  Span span() const {
    Span span = Span::of(*this, queued, started, ended);
    span.unseen_from = unseen_from;
    return span;
  }

  void shift(Nanoseconds by) {
    shift_times(by, called, queued, started, ended, finished, moved, wait_ended);
    if (unseen_from != kNever) unseen_from += by;
  }
};

// One end of a connection, and the process whose network adapter serves it.
struct Connection {
  std::uint16_t membership = 0;
  // A number in the communicator.
  std::int32_t peer = 0;
  std::uint8_t channel = 0;
  bool is_send = false;
  // Of the operation; unknown where another process serves it.
  Function function = Function::kUnknown;
  // Process::id of another process, as with PXN; 0 for the rank's own.
  std::uint64_t relay_process = 0;
  // The builder sets these two.
  const Member* member = nullptr;
  const Member* relay = nullptr;

  auto key() const { return std::tuple(membership, peer, channel, is_send); }
};

// The part of an operation that crosses the network on one connection, in steps.
struct Transfer : Connection {
  std::uint64_t serial = 0;
  // Of its operation.
  std::uint64_t operation = 0;
  std::uint64_t sequence = 0;
  // kQueued, kRunning or kDone.
  State state = State::kQueued;
  std::uint32_t steps = 0;
  StepCounters counters;
  Nanoseconds began = 0;
  Nanoseconds moved = 0;
};

// How long a connection has lately taken for transfers of about one size.
struct LinkSpeed : Connection {
  std::uint32_t bytes = 0;
  // Of such a transfer's operation; 0 where that is not known.
  std::uint64_t call_bytes = 0;
  // Of the quicker ones: a slow link is never quick, but any link is sometimes held up.
  double nanoseconds_per_byte = 0;
};

}  // namespace ringside
