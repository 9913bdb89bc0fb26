// The rows from which a job's speed is judged after its calls have left the window. As in
// records.h, `columns` is append only.
#pragma once

#include "format/records.h"

namespace ringside {

// Time that a rank spent in no call.
struct OwnTime {
  // Until it had made its next call, and from then until that call's kernel began.
  Nanoseconds host = 0;
  Nanoseconds gpu = 0;
  // How much more it may have been, since the times of some calls are only bounds.
  Nanoseconds unsure = 0;

  Nanoseconds total() const { return host + gpu; }
  OwnTime& operator+=(const OwnTime& other) {
    return *this = {host + other.host, gpu + other.gpu, unsure + other.unsure};
  }
  OwnTime operator-(const OwnTime& other) const {
    return {host - other.host, gpu - other.gpu, unsure - other.unsure};
  }

  // How much longer it is than `usual`. Bounds hide own time, so this leaves out what may come from
  // one of the two being known more exactly.
  OwnTime beyond(const OwnTime& usual) const {
    const OwnTime apparent = *this - usual;
    const Nanoseconds all = apparent.total();
    const Nanoseconds sure = std::clamp(all + apparent.unsure, std::min<Nanoseconds>(all, 0),
                                        std::max<Nanoseconds>(all, 0));
    if (sure == all) return {apparent.host, apparent.gpu};
    const double share = static_cast<double>(sure) / static_cast<double>(all);
    const auto of_host = static_cast<Nanoseconds>(static_cast<double>(apparent.host) * share);
    return {of_host, sure - of_host};
  }

  bool operator==(const OwnTime&) const = default;
};

// A process's own time, up to the last call that began by `began`.
struct TallyRecord {
  Nanoseconds began = 0;
  // The latest end and the highest serial of those calls.
  Nanoseconds ended = 0;
  std::uint64_t serial = 0;
  OwnTime own;
  // Stretches whose calls were not seen.
  std::uint32_t holes = 0;

  static std::uint64_t key() { return 0; }
  static void columns(auto& row, auto&& each) {
    each(row.began, row.ended, row.serial, row.own.host, row.own.gpu, row.holes, row.own.unsure);
  }
  bool operator==(const TallyRecord&) const = default;
};

// The tally at the start of a collective. All members of its communicator keep the same ones, so
// they can be compared without a common clock.
struct MilestoneRecord {
  std::uint16_t communicator = 0;
  std::uint64_t position = 0;
  Nanoseconds time = 0;
  OwnTime own;
  std::uint32_t holes = 0;

  std::uint64_t key() const { return std::uint64_t{communicator} << 48 | position; }
  static void columns(auto& row, auto&& each) {
    each(row.communicator, row.position, row.time, row.own.host, row.own.gpu, row.holes,
         row.own.unsure);
  }
  bool operator==(const MilestoneRecord&) const = default;
};

// How long the network took for the latest proxy operations of about one size, on one channel to or
// from one peer. Each has two rows, so that the largest calls are followed beside the usual ones.
struct LinkRecord {
  // As in ProxySlot.
  std::uint32_t origin = 0;
  std::uint16_t communicator = 0;
  std::int32_t peer = 0;
  std::uint8_t channel = 0;
  Flag is_send = 0;
  Flag is_second = 0;
  // Of the first of those operations, and of its call.
  std::uint32_t bytes = 0;
  std::uint64_t call_bytes = 0;
  Function function = Function::kUnknown;
  std::uint64_t operations = 0;
  // Those of other sizes since the latest.
  std::uint32_t passed_over = 0;
  Nanoseconds latest = 0;
  // Scaled to `bytes`. Operation n, from 0, is at n modulo the size.
  std::array<std::int64_t, 5> times{};

  bool has_size(std::uint32_t other) const { return other / 2 < bytes && bytes / 2 < other; }
  std::uint64_t key() const {
    return hash_pair(std::uint64_t{origin} << 16 | communicator,
                     static_cast<std::uint64_t>(peer) << 16 | std::uint64_t{channel} << 8 |
                         (is_send != 0 ? 2 : 0) | (is_second != 0 ? 1 : 0));
  }
  static void columns(auto& row, auto&& each) {
    each(row.origin, row.communicator, row.peer, row.channel, row.is_send, row.is_second, row.bytes,
         row.call_bytes, row.function, row.operations, row.passed_over, row.latest, row.times);
  }
  bool operator==(const LinkRecord&) const = default;
};

}  // namespace ringside
