#include "analysis/slow/link_times.h"

#include <map>
#include <set>
#include <unordered_map>

#include "analysis/slow/statistics.h"
#include "base/parallel.h"

namespace ringside {
namespace {

// A link at half speed is a common fault. Within a host the limit is wider, since links there
// differ by design, and sockets by how their threads are scheduled.
constexpr double kSlowBetweenHosts = 1.5;
constexpr double kSlowWithinHost = 3;

// Paths are comparable if they agree in the way of measuring, size of communicator, number of
// hosts, function and size of call.
using ComparablePaths =
    std::map<std::tuple<bool, int, std::size_t, Function, int>, std::vector<SlowPath>>;

std::size_t count_hosts(const std::vector<const Member*>& members) {
  std::vector<std::string_view> hosts;
  hosts.reserve(members.size());
  for (const Member* member : members) {
    const std::string_view host = member->process->host;
    if (hosts.empty() || hosts.back() != host) hosts.push_back(host);
  }
  std::sort(hosts.begin(), hosts.end());
  return std::unique(hosts.begin(), hosts.end()) - hosts.begin();
}

// The other end's speed for transfers of about that size, or null.
const LinkSpeed* find_receive(const Job& job, const LinkSpeed& send, const Member& receiver) {
  const std::vector<LinkSpeed>& links = job.ranks[receiver.rank].links;
  const auto wanted = Connection{receiver.index, send.member->number, send.channel}.key();
  for (auto link = std::ranges::lower_bound(links, wanted, {}, &Connection::key);
       link != links.end() && link->key() == wanted; ++link) {
    if (are_of_one_size(link->bytes, send.bytes)) return &*link;
  }
  return nullptr;
}

using Sends = std::vector<std::pair<SlowPath, const LinkSpeed*>>;

// With PXN, one process sends for several ranks over one connection. The receiver asks for their
// messages together, and InfiniBand moves none until it has all (ncclIbIsend). So only the last
// message to arrive shows the link's own time.
double slowness_among(const Sends& sends, const SlowPath& path, const LinkSpeed& send) {
  double slowness = send.nanoseconds_per_byte;
  for (const auto& [other_path, other] : sends) {
    if (path.is_point_to_point && other_path.sender != path.sender &&
        (is_point_to_point(other->function) || other->function == Function::kUnknown)) {
      slowness = std::min(slowness, other->nanoseconds_per_byte);
    }
  }
  return slowness;
}

// A sender also waits for a receiver that is late, and a receiver for a late sender. The link is
// to blame only for the time that both have waited.
void measure_network(const Job& job, ComparablePaths& paths) {
  // By sending process, communicator, receiver and channel.
  std::map<std::tuple<std::uint64_t, CommunicatorIndex, int, int>, Sends> sends;
  for (const Rank& rank : job.ranks) {
    for (const LinkSpeed& link : rank.links) {
      const CommunicatorIndex communicator = link.member->communicator;
      const Member* peer = job.communicators[communicator].find(link.peer);
      if (peer == nullptr || !link.is_send) continue;
      SlowPath path{communicator, link.member, peer, link.channel};
      path.relay = link.relay;
      sends[{link.relay->process->id, communicator, link.peer, link.channel}].emplace_back(path,
                                                                                           &link);
    }
  }
  for (const auto& [connection, shared] : sends) {
    for (auto [path, send] : shared) {
      const LinkSpeed* receive = find_receive(job, *send, *path.receiver);
      if (receive == nullptr) continue;
      // Only the rank's own process knows the call.
      const LinkSpeed& known = send->call_bytes > 0 ? *send : *receive;
      if (known.call_bytes == 0) continue;
      path.is_point_to_point = is_point_to_point(known.function);
      path.call_bytes = static_cast<double>(known.call_bytes);
      path.bytes = known.bytes;
      path.time =
          std::min(slowness_among(shared, path, *send), receive->nanoseconds_per_byte) * path.bytes;
      paths[{true, job.communicators[path.communicator].size,
             count_hosts({path.sender, path.receiver}), known.function,
             std::bit_width(send->bytes)}]
          .push_back(path);
    }
  }
}

// Measures the time that calls took once all ranks had arrived. A receive shows that only if it was
// posted before the send, and not in a group.
void measure_calls(const Timing& timing, ComparablePaths& paths) {
  struct Calls {
    const Task* example = nullptr;
    std::vector<double> times;
  };
  // In the order of their first calls.
  std::vector<Calls> by_kind;
  std::unordered_map<std::uint64_t, std::size_t> places;
  for (const Task& task : timing.schedule.tasks()) {
    const bool is_receive =
        task.function == Function::kRecv && task.waiting() > 0 && task.bundle == 1;
    const bool is_collective = synchronizes(task.function) && !task.on_host;
    if ((!is_receive && !is_collective) || task.match == Task::kNoMatch) continue;
    const Operation& call = *task.call;
    // Network events alone do not show when the last rank's GPU arrived.
    if (call.evidence == Evidence::kDataMoved) continue;
    const Member* member = call.member;
    if ((!is_receive && call.uneven) || call.bytes() == 0) {
      continue;
    }
    const std::uint64_t kind =
        hash_pair(hash_pair(member->communicator, static_cast<std::uint64_t>(call.function) << 8 |
                                                      std::bit_width(call.bytes())),
                  is_receive ? hash_pair(member->number, call.peer) : 0);
    const auto [place, is_new] = places.try_emplace(kind, by_kind.size());
    Calls& calls = is_new ? by_kind.emplace_back() : by_kind[place->second];
    calls.example = &task;
    calls.times.push_back(static_cast<double>(task.moving()) / static_cast<double>(call.bytes()));
  }
  for (Calls& calls : by_kind) {
    const Operation& call = *calls.example->call;
    const Communicator& communicator = timing.job.communicators[call.communicator];
    const auto bytes = static_cast<double>(call.bytes());
    SlowPath path{
        call.communicator, nullptr, nullptr, {}, call.function == Function::kRecv, bytes, bytes};
    std::vector<const Member*> members;
    if (path.is_point_to_point) {
      members = {path.sender = communicator.find(call.peer), path.receiver = call.member};
      if (path.sender == nullptr) continue;
    } else {
      for (const Member& member : communicator.members) members.push_back(&member);
    }
    if (calls.times.size() < kFewestPeriods * (path.is_point_to_point ? 1 : members.size())) {
      continue;
    }
    const std::size_t hosts = count_hosts(members);
    // Within a host, messages between threads are copied by whichever rank has a core.
    if (call.on_host && hosts == 1) continue;
    path.time = quantile(std::move(calls.times), 0.25) * bytes;
    paths[{false, communicator.size, hosts, call.function, std::bit_width(call.bytes())}].push_back(
        path);
  }
}

void pick_slow(const Timing& timing, ComparablePaths& paths, std::vector<SlowPath>& slow) {
  for (auto& [key, alike] : paths) {
    const bool is_of_network = std::get<0>(key);
    if (alike.size() < (is_of_network ? 2 : 3)) continue;
    std::vector<double> per_byte;
    for (const SlowPath& path : alike) per_byte.push_back(path.time / path.bytes);
    const OthersMedian usual(per_byte);
    const bool is_local_link = alike.front().sender != nullptr && std::get<2>(key) == 1;
    std::vector<SlowPath> found;
    for (SlowPath& path : alike) {
      path.usual_time = std::max(usual.without(path.time / path.bytes) * path.bytes, 1.0);
      const Member& member = timing.job.communicators[path.communicator].members.front();
      if (path.time > path.usual_time * (is_local_link ? kSlowWithinHost : kSlowBetweenHosts) &&
          path.time - path.usual_time >
              static_cast<double>(timing.roles[member.rank].sharing_delay)) {
        found.push_back(path);
      }
    }
    // If over a quarter of the local links are slow, that is how the machine is built.
    if (!is_of_network && is_local_link && found.size() * 4 > alike.size()) continue;
    slow.insert(slow.end(), found.begin(), found.end());
  }
}

}  // namespace

std::vector<SlowPath> find_slow_paths(const Timing& timing) {
  ComparablePaths of_network;
  ComparablePaths of_calls;
  auto measuring = start_beside(timing.job.ranks.size(), [&] { measure_calls(timing, of_calls); });
  measure_network(timing.job, of_network);
  std::vector<SlowPath> slow;
  pick_slow(timing, of_network, slow);
  measuring.get();

  std::set<CommunicatorIndex> explained;
  for (const SlowPath& path : slow) explained.insert(path.communicator);
  for (auto& [key, alike] : of_calls) {
    std::erase_if(alike,
                  [&](const SlowPath& path) { return explained.contains(path.communicator); });
  }
  pick_slow(timing, of_calls, slow);
  return slow;
}

}  // namespace ringside
