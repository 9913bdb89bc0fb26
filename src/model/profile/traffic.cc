#include "model/profile/traffic.h"

#include <algorithm>
#include <map>

namespace ringside {
Moved moved_by(const TrafficTotal& calls, const Member& member, const Communicator& communicator) {
  const std::uint64_t bytes = calls.bytes;
  const auto others = static_cast<std::uint64_t>(communicator.size - 1);
  const bool is_root = has_root(calls.function) && calls.peer == member.number;
  const int peer = is_root ? kAllPeers : calls.peer;
  if (calls.uneven != 0) return {peer, bytes, calls.bytes_received};
  switch (calls.function) {
    case Function::kSend:
    case Function::kPutSignal: return {peer, bytes, 0};
    case Function::kRecv: return {peer, 0, bytes};
    case Function::kBroadcast:
    case Function::kScatter:
      return is_root ? Moved{peer, others * bytes, 0} : Moved{peer, 0, bytes};
    case Function::kReduce:
    case Function::kGather: return is_root ? Moved{peer, 0, others * bytes} : Moved{peer, bytes, 0};
    case Function::kAllGather:
    case Function::kReduceScatter:
    case Function::kAllToAll: return {peer, others * bytes, others * bytes};
    case Function::kAllReduce: {
      // Each rank reduces one part, and hands the result back.
      const auto both_ways = static_cast<std::uint64_t>(Uint128{bytes} * 2 * others / (others + 1));
      return {peer, both_ways, both_ways};
    }
    case Function::kScan:
    case Function::kExclusiveScan:
      return {peer, member.number + 1 < communicator.size ? bytes : 0,
              member.number > 0 ? bytes : 0};
    default: return {peer, 0, 0};
  }
}

std::vector<Traffic> total_traffic(const Selection& selection, std::vector<std::string>& notes) {
  if (selection.job == nullptr) return {};
  std::vector<Traffic> traffic;
  bool lacks_calls = false;
  bool lacks_communicators = false;
  for (const Rank& rank : selection.job->ranks) {
    if (!selection.has_rank(rank.number)) continue;
    const Process& process = *rank.process;
    lacks_calls = lacks_calls || process.losses.calls > 0 ||
                  (process.earlier_traffic.empty() && !process.earlier_calls.empty());
    lacks_communicators = lacks_communicators || process.losses.old_communicators > 0;
    Table<TrafficTotal> all = process.earlier_traffic;
    for (const Operation& call : rank.operations) add_traffic(all, call.traffic());
    for (const Member* member : rank.memberships) {
      const Communicator& communicator = selection.job->communicators[member->communicator];
      std::map<int, Moved> by_peer;
      for (const TrafficTotal& calls : member->rows_of(all, &TrafficTotal::communicator)) {
        const Moved moved = moved_by(calls, *member, communicator);
        if (moved.sent == 0 && moved.received == 0) continue;
        Moved& total = by_peer[moved.peer];
        total = {moved.peer, total.sent + moved.sent, total.received + moved.received};
      }
      for (const auto& [peer, moved] : by_peer) {
        traffic.push_back({rank.number, &communicator, moved});
      }
    }
  }
  if (lacks_calls) {
    notes.emplace_back(
        "the bytes moved lack some older calls, which the recording has only counted");
  }
  if (lacks_communicators) {
    notes.emplace_back(
        "a process has made so many communicators that those it closed first are not listed");
  }
  return traffic;
}

double Bandwidth::of_bus() const {
  const double others_share = 1 - 1.0 / communicator->size;
  if (function == Function::kAllReduce) return of_algorithm() * 2 * others_share;
  return is_counted_per_rank(function) ? of_algorithm() * others_share : of_algorithm();
}

std::vector<Bandwidth> measure_bandwidths(const Selection& selection) {
  if (selection.job == nullptr) return {};
  // `bytes` and `seconds` hold sums until the end.
  std::map<std::tuple<CommunicatorIndex, Function, std::uint8_t>, Bandwidth> sums;
  for (const Rank& rank : selection.job->ranks) {
    if (!selection.has_rank(rank.number)) continue;
    const Table<CallTotal> totals = rank.totals_until(kNever);
    for (const Member* member : rank.memberships) {
      if (!member->sees_ends) continue;
      const Communicator& communicator = selection.job->communicators[member->communicator];
      for (const CallTotal& total : member->rows_of(totals, &CallTotal::communicator)) {
        const std::uint64_t calls = total.timed_calls();
        const Nanoseconds time = total.timed_wait();
        if (total.bytes == 0 || calls == 0 || total.uneven != 0 || time <= 0) continue;
        Bandwidth& sum = sums.try_emplace({member->communicator, total.function, total.size_class},
                                          Bandwidth{&communicator, total.function})
                             .first->second;
        sum.calls += calls;
        sum.bytes += static_cast<double>(total.bytes) / total.calls * calls *
                     (is_counted_per_rank(total.function) ? communicator.size : 1);
        sum.seconds += to_seconds(time);
      }
    }
  }
  std::vector<Bandwidth> bandwidths;
  bandwidths.reserve(sums.size());
  for (const auto& [key, sum] : sums) bandwidths.push_back(sum);
  std::ranges::stable_sort(bandwidths, std::greater(), &Bandwidth::seconds);
  for (Bandwidth& bandwidth : bandwidths) {
    bandwidth.bytes /= bandwidth.calls;
    bandwidth.seconds /= bandwidth.calls;
  }
  return bandwidths;
}

}  // namespace ringside
