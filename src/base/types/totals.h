// Calls added up. The agent does this for old calls, and the analysis goes on with the recent ones.
// A `call` is a recording's row or the model's operation, which name these fields alike.
#pragma once

#include <algorithm>
#include <bit>
#include <map>

#include "base/clock.h"
#include "base/types/collectives.h"
#include "base/types/table.h"

namespace ringside {

// A process's calls of one communicator, function and power of two in size.
struct CallTotal {
  std::uint16_t communicator = 0;
  Function function = Function::kUnknown;
  std::uint8_t size_class = 0;
  Flag uneven = 0;
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  // A call's wait runs from when it was next in line to its end. The first of a kind often includes
  // start-up, so `longest_wait` leaves it out, with those that waited beside it.
  Nanoseconds total_wait = 0;
  Nanoseconds first_wait = 0;
  Nanoseconds longest_wait = 0;
  // The serial of the first call; 0 if unknown.
  std::uint64_t first_serial = 0;
  // The calls after the first whose times are not exact, and their part of `total_wait`.
  std::uint64_t untimed_calls = 0;
  Nanoseconds untimed_wait = 0;

  // The calls with exact times, and their wait. The first counts only if it is the only call.
  std::uint64_t timed_calls() const { return calls > 1 ? calls - 1 - untimed_calls : calls; }
  Nanoseconds timed_wait() const {
    return total_wait - untimed_wait - (calls > 1 ? first_wait : 0);
  }

  // The wait of all calls, if the others took as long as those that were timed.
  Nanoseconds estimated_wait() const {
    if (untimed_calls == 0 || timed_calls() == 0) return total_wait;
    const double share = static_cast<double>(untimed_calls) / static_cast<double>(timed_calls());
    const double untimed =
        std::min(static_cast<double>(timed_wait()) * share, static_cast<double>(untimed_wait));
    return total_wait - untimed_wait + static_cast<Nanoseconds>(untimed);
  }

  static CallTotal for_call(const auto& call) {
    return {call.series().communicator, call.function,
            static_cast<std::uint8_t>(std::bit_width(call.bytes())), call.uneven};
  }

  std::uint64_t key() const {
    return std::uint64_t{communicator} << 16 | static_cast<std::uint64_t>(function) << 8 |
           (uneven != 0 ? 128 : 0) | size_class;
  }
  bool operator==(const CallTotal&) const = default;
};

class TotalsAdder {
 public:
  explicit TotalsAdder(Table<CallTotal>& totals) : totals_(totals) {}

  // Calls are given in their order. `ended` is 0 if the call's end was not seen.
  void add(const auto& call, Nanoseconds wait, Nanoseconds ended) {
    const CallTotal blank = CallTotal::for_call(call);
    CallTotal* found = totals_.find(blank.key());
    CallTotal& total = found != nullptr ? *found : totals_.put(blank);
    if (total.calls == 0) {
      total.first_wait = wait;
      total.first_serial = call.serial;
      firsts_[total.key()] = {ended, call.group};
    } else if (wait > total.longest_wait && !waited_beside_first(call, total)) {
      total.longest_wait = wait;
    }
    if (total.calls > 0 && call.time_error_bits != 0) {
      total.untimed_calls += 1;
      total.untimed_wait = std::min(total.untimed_wait + wait, kNever);
    }
    total.calls += 1;
    total.bytes += call.bytes();
    total.total_wait = std::min(total.total_wait + wait, kNever);
  }

 private:
  struct First {
    Nanoseconds ended = 0;
    std::uint32_t group = 0;
  };

  bool waited_beside_first(const auto& call, const CallTotal& total) const {
    const auto first = firsts_.find(total.key());
    if (first == firsts_.end()) return false;
    return call.on_host ? call.called < first->second.ended
                        : call.group != 0 && call.group == first->second.group;
  }

  Table<CallTotal>& totals_;
  // By CallTotal::key().
  std::map<std::uint64_t, First> firsts_;
};

// The longest that calls like this one have waited before; 0 without any precedent.
Nanoseconds usual_wait(const Table<CallTotal>& totals, const auto& call) {
  // A process's first calls wait for the other ranks to load their data and compile their kernels.
  constexpr std::uint64_t kStartUpCalls = 256;
  if (const CallTotal* alike = totals.find(CallTotal::for_call(call).key())) {
    // The only earlier call of a rare kind, such as a checkpoint's barrier, is all there is to go
    // by.
    const bool first_counts = alike->calls == 1 && alike->first_serial > kStartUpCalls;
    return first_counts ? alike->first_wait : alike->longest_wait;
  }
  Nanoseconds longest = 0;
  for (const CallTotal& total : totals) longest = std::max(longest, total.longest_wait);
  return longest;
}

// The bytes of a process's calls, by communicator, function, and root or peer.
struct TrafficTotal {
  std::uint16_t communicator = 0;
  Function function = Function::kUnknown;
  Flag uneven = 0;
  // -1 without one.
  std::int32_t peer = -1;
  std::uint64_t bytes = 0;
  // Of uneven calls, whose `bytes` are those sent.
  std::uint64_t bytes_received = 0;

  // The count of a receive on the host is its capacity until the message has arrived.
  static TrafficTotal of(const auto& call, bool has_ended) {
    const bool has_peer = has_root(call.function) || is_point_to_point(call.function);
    const bool counts = !call.on_host || has_ended;
    return {call.series().communicator,
            call.function,
            call.uneven,
            has_peer ? call.peer : -1,
            counts ? call.bytes() : 0,
            counts && call.uneven ? static_cast<std::uint64_t>(call.detail) : 0};
  }

  std::uint64_t key() const {
    return std::uint64_t{communicator} << 48 | static_cast<std::uint64_t>(function) << 40 |
           std::uint64_t{uneven} << 32 | static_cast<std::uint32_t>(peer);
  }
  bool operator==(const TrafficTotal&) const = default;
};

inline void add_traffic(Table<TrafficTotal>& traffic, const TrafficTotal& added) {
  if (TrafficTotal* total = traffic.find(added.key())) {
    total->bytes += added.bytes;
    total->bytes_received += added.bytes_received;
  } else {
    traffic.put(added);
  }
}

}  // namespace ringside
