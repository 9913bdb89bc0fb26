#include "diagnosis/slow/link_times.h"

#include <map>
#include <set>

#include "diagnosis/slow/statistics.h"
#include "support/hash_numbers.h"

namespace ringside {
namespace {

// A link at half its speed is a common fault. Within a host, links differ by design, and sockets
// by their threads' luck.
constexpr double kSlowBetweenHosts = 1.5;
constexpr double kSlowWithinHost = 3;
constexpr std::uint64_t kFewestOperations = 3;

// Paths are alike if they agree in how they were measured, size of communicator, hosts, function
// and size of call.
using PathsByLikeness =
    std::map<std::tuple<bool, int, std::size_t, Function, int>, std::vector<SlowPath>>;

std::size_t count_hosts(const std::vector<const Member*>& members) {
  std::vector<std::string_view> hosts;
  hosts.reserve(members.size());
  for (const Member* member : members) {
    const std::string_view host = member->process->log.identity.host;
    if (hosts.empty() || hosts.back() != host) hosts.push_back(host);
  }
  std::sort(hosts.begin(), hosts.end());
  return std::unique(hosts.begin(), hosts.end()) - hosts.begin();
}

// Nanoseconds a byte. A slow link is never quick, but any link is sometimes held up.
double slowness_of(const LinkRecord& link) {
  auto times = link.times;
  const std::span known = std::span(times).first(std::min(link.operations, times.size()));
  return static_cast<double>(quantile_in_place(known, 0.25)) / link.bytes;
}

using Sends = std::vector<std::pair<SlowPath, const LinkRecord*>>;

// With PXN, one process sends for several ranks over one connection. The receiver asks for their
// messages together, and InfiniBand moves none until it has all (ncclIbIsend). So only the last to
// come shows the link's own time.
double slowness_among(const Sends& sends, const SlowPath& path, const LinkRecord& send) {
  double slowness = slowness_of(send);
  for (const auto& [other_path, other] : sends) {
    if (path.is_point_to_point && other_path.sender != path.sender &&
        (is_point_to_point(other->function) || other->function == Function::kUnknown)) {
      slowness = std::min(slowness, slowness_of(*other));
    }
  }
  return slowness;
}

// A sender also waits for a receiver that is late, and a receiver for a late sender. The link is
// to blame only for the time that both have waited.
void measure_network(const Job& job, PathsByLikeness& paths) {
  // With PXN the row is in another process of the host.
  HashNumbers seat_numbers;
  std::vector<Seat> seats;
  const auto seat_at = [&](const Process& on_host, std::uint32_t tag,
                           std::uint16_t index) -> Seat& {
    const std::uint64_t host = std::hash<std::string>()(on_host.log.identity.boot);
    return seat_numbers.entry_in(seats, hash_pair(host, std::uint64_t{tag} << 16 | index));
  };
  for (const Rank& rank : job.ranks) {
    for (const Seat& seat : rank.seats) {
      seat_at(*rank.process, tag_of(rank.process->id), seat.member->record->index) = seat;
    }
  }
  HashNumbers receive_numbers;
  std::vector<std::vector<const LinkRecord*>> receives;
  const auto receives_at = [&](CommunicatorIndex communicator, int sender, int receiver,
                               int channel) -> auto& {
    const std::uint64_t ends = hash_pair(hash_pair(communicator, sender), receiver);
    return receive_numbers.entry_in(receives, hash_pair(ends, channel));
  };
  // By sending process, communicator, receiver and channel.
  std::map<std::tuple<std::uint64_t, CommunicatorIndex, int, int>, Sends> sends;
  for (const auto& process : job.processes) {
    for (const LinkRecord& link : process->log.links) {
      if (link.operations < kFewestOperations || link.bytes == 0) continue;
      const Seat seat = seat_at(*process, link.origin, link.communicator);
      const Member* peer =
          seat.member != nullptr ? job.communicators[seat.communicator].find(link.peer) : nullptr;
      if (peer == nullptr) continue;
      if (link.is_send == 0) {
        receives_at(seat.communicator, link.peer, seat.member->number, link.channel)
            .push_back(&link);
      } else {
        SlowPath path{seat.communicator, seat.member, peer, link.channel};
        path.runner = process.get();
        sends[{process->id, seat.communicator, link.peer, link.channel}].emplace_back(path, &link);
      }
    }
  }
  for (const auto& [connection, shared] : sends) {
    for (auto [path, send] : shared) {
      const std::vector<const LinkRecord*>& rows =
          receives_at(path.communicator, path.sender->number, path.receiver->number, send->channel);
      auto receive = rows.begin();
      while (receive != rows.end() && !(*receive)->has_size(send->bytes)) ++receive;
      if (receive == rows.end()) continue;
      // Only the rank's own process knows the call.
      const LinkRecord& known = send->call_bytes > 0 ? *send : **receive;
      if (known.call_bytes == 0) continue;
      path.is_point_to_point = is_point_to_point(known.function);
      path.call_bytes = static_cast<double>(known.call_bytes);
      path.bytes = known.bytes;
      path.time =
          std::min(slowness_among(shared, path, *send), slowness_of(**receive)) * path.bytes;
      paths[{true, job.communicators[path.communicator].size,
             count_hosts({path.sender, path.receiver}), known.function,
             std::bit_width(send->bytes)}]
          .push_back(path);
    }
  }
}

// From the time that calls took once all had come. A receive shows that only if it came first,
// and alone.
void measure_calls(const Timing& timing, const std::set<CommunicatorIndex>& left_out,
                   PathsByLikeness& paths) {
  struct Calls {
    const Stop* example = nullptr;
    std::vector<double> times;
  };
  HashNumbers kinds;
  std::vector<Calls> by_kind;
  for (const Stop& stop : timing.schedule.stops()) {
    const bool is_receive =
        stop.function == Function::kRecv && stop.waiting() > 0 && stop.bundle == 1;
    const bool is_collective = synchronizes(stop.function) && !stop.on_host;
    if ((!is_receive && !is_collective) || stop.meeting == Stop::kNoMeeting) continue;
    const CallRecord& call = stop.record();
    // Proxies alone do not show when the last rank's kernel came.
    if (call.kernels_started == 0) continue;
    const Seat& seat = stop.call->seat;
    if ((!is_receive && call.uneven != 0) || call.bytes() == 0 ||
        left_out.contains(seat.communicator)) {
      continue;
    }
    const std::uint64_t kind =
        hash_pair(hash_pair(seat.communicator, static_cast<std::uint64_t>(call.function) << 8 |
                                                   std::bit_width(call.bytes())),
                  is_receive ? hash_pair(seat.member->number, call.peer) : 0);
    Calls& calls = kinds.entry_in(by_kind, kind);
    calls.example = &stop;
    calls.times.push_back(static_cast<double>(stop.moving()) / static_cast<double>(call.bytes()));
  }
  for (Calls& calls : by_kind) {
    const CallRecord& call = calls.example->record();
    const Seat& seat = calls.example->call->seat;
    const Communicator& communicator = timing.job.communicators[seat.communicator];
    const auto bytes = static_cast<double>(call.bytes());
    SlowPath path{
        seat.communicator, nullptr, nullptr, {}, call.function == Function::kRecv, bytes, bytes};
    std::vector<const Member*> members;
    if (path.is_point_to_point) {
      members = {path.sender = communicator.find(call.peer), path.receiver = seat.member};
      if (path.sender == nullptr) continue;
    } else {
      for (const Member& member : communicator.members) members.push_back(&member);
    }
    if (calls.times.size() < kFewestPeriods * (path.is_point_to_point ? 1 : members.size())) {
      continue;
    }
    const std::size_t hosts = count_hosts(members);
    // Within a host, MPI's messages are copied by whichever rank has a core.
    if (call.on_host != 0 && hosts == 1) continue;
    path.time = quantile(std::move(calls.times), 0.25) * bytes;
    paths[{false, communicator.size, hosts, call.function, std::bit_width(call.bytes())}].push_back(
        path);
  }
}

void pick_slow(const Timing& timing, PathsByLikeness& paths, std::vector<SlowPath>& slow) {
  for (auto& [likeness, alike] : paths) {
    const bool is_of_network = std::get<0>(likeness);
    if (alike.size() < (is_of_network ? 2 : 3)) continue;
    std::vector<double> per_byte;
    for (const SlowPath& path : alike) per_byte.push_back(path.time / path.bytes);
    const OthersMedian usual(per_byte);
    const bool is_local_link = alike.front().sender != nullptr && std::get<2>(likeness) == 1;
    std::vector<SlowPath> found;
    for (SlowPath& path : alike) {
      path.usual_time = std::max(usual.without(path.time / path.bytes) * path.bytes, 1.0);
      const Member& member = timing.job.communicators[path.communicator].members.front();
      if (path.time > path.usual_time * (is_local_link ? kSlowWithinHost : kSlowBetweenHosts) &&
          path.time - path.usual_time > static_cast<double>(timing.likeness[member.rank].turn)) {
        found.push_back(path);
      }
    }
    // As many as that are how the machine is built.
    if (!is_of_network && is_local_link && found.size() * 4 > alike.size()) continue;
    slow.insert(slow.end(), found.begin(), found.end());
  }
}

}  // namespace

std::vector<SlowPath> find_slow_paths(const Timing& timing) {
  std::vector<SlowPath> slow;
  PathsByLikeness of_network;
  measure_network(timing.job, of_network);
  pick_slow(timing, of_network, slow);

  std::set<CommunicatorIndex> explained;
  for (const SlowPath& path : slow) explained.insert(path.communicator);
  PathsByLikeness of_calls;
  measure_calls(timing, explained, of_calls);
  pick_slow(timing, of_calls, slow);
  return slow;
}

}  // namespace ringside
