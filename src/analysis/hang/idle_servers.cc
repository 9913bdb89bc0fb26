#include "analysis/hang/idle_servers.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/phrases.h"
#include "base/text.h"

namespace ringside {
namespace {

// From when an agent could ask for stacks until they are saved.
constexpr Nanoseconds kTimeForStacks = 2 * kSecond;

// The calls that wait for one rank directly.
struct Demand {
  const Wait* broadcast = nullptr;
  const Wait* receive = nullptr;
  const Wait* receive_from_any = nullptr;
  bool has_others = false;

  const Wait* example() const {
    return broadcast != nullptr ? broadcast : (receive != nullptr ? receive : receive_from_any);
  }
};

class ServerFinder {
 public:
  ServerFinder(const JobState& state, const Endings& endings, const WaitGraph& graph)
      : job_(state.job()),
        state_(state),
        endings_(endings),
        graph_(graph),
        demands_(state.rank_count()) {
    for (int node = 0; node < graph.node_count(); ++node) {
      for (const WaitGraph::Edge& edge : graph.edges_of(node)) {
        if (edge.to < state.rank_count()) add_demand(edge.to, *edge.wait);
      }
    }
  }

  std::optional<PossibleServer> examine(const Root& root) const {
    const auto is_needed_otherwise = [&](RankIndex rank) {
      return demands_[rank].has_others || process_of(rank).frozen;
    };
    if (root.departed || std::ranges::any_of(root.ranks, is_needed_otherwise)) return std::nullopt;
    const std::optional<RankIndex> sender = sender_in(root);
    if (!sender) return std::nullopt;

    PossibleServer server;
    server.rank = *sender;
    const StackSnapshot& snapshot = process_of(*sender).snapshot;
    const std::optional<RankIndex> served_by = server_of_client(*sender);
    if (served_by || (has_stacks(*sender) && snapshot.is_idle != 0)) {
      server.is_idle = true;
      server.note = describe(served_by.value_or(*sender), root);
    } else if (!root.stalled) {
      return std::nullopt;
    } else if (has_stacks(*sender)) {
      server.idle_until = snapshot.idle_until > root.since ? snapshot.idle_until : 0;
    } else {
      server.is_idle = root.ranks.size() == 1 && is_too_soon_to_tell(root);
    }
    if (!server.is_idle && server.idle_until == 0) return server;
    server.ranks = graph_.waiting_for({&root});
    server.ranks.push_back(*sender);
    if (server.is_idle) server.idle_until = first_end_among(server.ranks, root.since);
    return server;
  }

 private:
  const Process& process_of(RankIndex rank) const { return *job_.ranks[rank].process; }

  void add_demand(RankIndex rank, const Wait& wait) {
    Demand& demand = demands_[rank];
    const Member* root = job_.communicator_of(*wait.call).find(wait.peer);
    if (wait.is_for_keys() || (wait.is_for_data() && wait.is_point_to_point())) {
      (wait.is_from_any_rank() ? demand.receive_from_any : demand.receive) = &wait;
    } else if (wait.is_for_data() && root != nullptr && root->rank == rank) {
      demand.broadcast = &wait;
    } else {
      demand.has_others = true;
    }
  }

  // The sender is in no call, or only in a receive from any rank. Such a receive closes a cycle in
  // the graph, but another of the rank's threads may still send.
  std::optional<RankIndex> sender_in(const Root& root) const {
    std::optional<RankIndex> sender;
    for (const RankIndex rank : root.ranks) {
      const bool is_free = std::ranges::all_of(state_.of(rank).waits, [](const Wait& wait) {
        return wait.is_draining() || wait.is_from_any_rank();
      });
      if (is_free && demands_[rank].example() != nullptr &&
          (!sender || process_of(rank).snapshot.is_idle != 0)) {
        sender = rank;
      }
    }
    return sender;
  }

  // A rank is a client if it is needed only by a receive from any rank, whose own rank broadcasts
  // to workers that do not include it.
  std::optional<RankIndex> server_of_client(RankIndex rank) const {
    const Demand& demand = demands_[rank];
    if (demand.example() != demand.receive_from_any || !state_.of(rank).waits.empty()) {
      return std::nullopt;
    }
    const RankIndex server = demand.receive_from_any->call->member->rank;
    const bool serves = demands_[server].broadcast != nullptr && !demands_[server].has_others;
    return serves ? std::optional(server) : std::nullopt;
  }

  bool has_stacks(RankIndex rank) const {
    const Process& process = process_of(rank);
    return !process.frames.empty() && process.snapshot.taken >= state_.of(rank).last_movement;
  }

  // Whether the root's agent has not yet had cause or time to take its stacks.
  bool is_too_soon_to_tell(const Root& root) const {
    const Process& process = process_of(root.ranks[0]);
    if (process.stall_after == 0 || root.given_up || is_overdue_while_running(job_, root.quiet)) {
      return false;
    }
    const Nanoseconds earlier = root.quiet - kTimeForStacks;
    return process.snapshot.is_server != 0 || earlier < kEarlyStacksAfter ||
           !is_stall(job_, earlier, root.usual, false);
  }

  Nanoseconds first_end_among(const std::vector<RankIndex>& ranks, Nanoseconds since) const {
    Nanoseconds first = std::min(job_.last_observed, state_.cutoff());
    for (const RankIndex rank : ranks) {
      const std::optional<RankEnding>& ending = endings_.of(rank);
      if (ending && ending->time >= since) first = std::min(first, ending->time);
    }
    return first;
  }

  std::string describe(RankIndex server, const Root& root) const {
    std::vector<RankIndex> waiting = graph_.waiting_for({&root});
    std::erase(waiting, server);
    const bool goes_on = process_of(server).running;
    return fmt::format(
        "{} {} waiting for requests, so it is no hang that {} waited {} for it in {}",
        introduce(job_, {server}), goes_on ? "is" : "was", list_ranks(job_, waiting),
        describe_duration(root.quiet), locate_call(job_, demands_[server].example()->reference()));
  }

  const Job& job_;
  const JobState& state_;
  const Endings& endings_;
  const WaitGraph& graph_;
  // By rank.
  std::vector<Demand> demands_;
};

}  // namespace

std::vector<PossibleServer> find_possible_servers(const JobState& state, const Endings& endings,
                                                  const WaitGraph& graph) {
  const ServerFinder finder(state, endings, graph);
  std::vector<PossibleServer> servers;
  for (const Root& root : graph.roots()) {
    if (std::optional<PossibleServer> server = finder.examine(root)) {
      servers.push_back(std::move(*server));
    }
  }
  return servers;
}

}  // namespace ringside
