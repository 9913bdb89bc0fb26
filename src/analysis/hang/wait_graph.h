// Who waits for whom, across all communicators. The causes of a stall are its roots: the ranks, or
// cycles of ranks, that wait for nobody else.
#pragma once

#include <map>

#include "analysis/hang/endings.h"

namespace ringside {

struct Root {
  // There are several if they wait in a cycle.
  std::vector<RankIndex> ranks;
  // The rank has ended or closed the communicator, whatever else it may be waiting for.
  bool departed = false;
  // A collective, and a send or receive, that others wait in for this rank; null if there is none.
  const Wait* awaited_collective = nullptr;
  const Wait* awaited_p2p = nullptr;
  // Since when and for how long neither it nor its waiters have moved, and whether that is a stall.
  Nanoseconds since = 0;
  Nanoseconds quiet = 0;
  bool stalled = false;
  // Nothing shows that the others need this rank, except that they wait and it does not.
  bool is_presumed = false;
  // It is slow rather than stuck, as while it saves a checkpoint.
  bool is_working = false;
  // These two are the arguments of is_stall().
  Nanoseconds usual = 0;
  bool given_up = false;
  std::vector<int> nodes;
};

class WaitGraph {
 public:
  WaitGraph(const JobState& state, const Endings& endings);

  const std::vector<Root>& roots() const { return roots_; }
  // The ranks that wait for any of these roots, directly or not, sorted. Includes the roots' own
  // ranks if they wait in a call.
  std::vector<RankIndex> waiting_for(const std::vector<const Root*>& roots) const;

  // A node is a rank, or that rank as departed, or a collective, or calls that may wait for any
  // rank. The last two stand between those that wait and those they wait for, which keeps the edges
  // linear in the ranks.
  struct Edge {
    int to = 0;
    const Wait* wait = nullptr;
  };

  int node_count() const { return static_cast<int>(edges_.size()); }
  // Nothing for a node that stands between ranks.
  std::optional<RankIndex> rank_at(int node) const {
    const int ranks = state_.rank_count();
    return node < 2 * ranks ? std::optional(node % ranks) : std::nullopt;
  }
  bool is_departed(int node) const { return node / state_.rank_count() == 1; }
  const std::vector<Edge>& edges_of(int node) const { return edges_[node]; }
  const std::vector<int>& waiters_of(int node) const { return waiters_[node]; }

 private:
  int departed_node(RankIndex rank) const { return state_.rank_count() + rank; }
  std::optional<int> node_awaited(const Member& partner, const Wait& wait) const;
  int collective_node(const Wait& wait);
  int wildcard_node(const Wait& wait);
  int any_rank_node(const Wait& wait);
  int store_node(const Wait& wait);
  int idle_ranks_node(const Wait& wait);
  void add_presumed_edge(RankIndex rank, const Wait& wait);
  void add_edges_to_node(RankIndex rank, const Wait& wait);
  void add_passive_edges(RankIndex rank, const Wait& wait);
  void add_edges(RankIndex rank, const Wait& wait);
  void find_roots();

  const JobState& state_;
  const Endings& endings_;
  bool all_are_in_calls_;
  int any_rank_node_ = -1;
  int store_node_ = -1;
  // By communicator; -1 stands for all whose members are not known.
  std::map<CommunicatorIndex, int> idle_ranks_nodes_;
  std::vector<std::vector<Edge>> edges_;
  std::vector<std::vector<int>> waiters_;
  std::map<std::tuple<CommunicatorIndex, std::uint64_t, bool>, int> collectives_;
  // For each communicator that needs it: its one member that is not in a call, or -1.
  std::map<CommunicatorIndex, int> sole_idle_member_;
  // For each communicator that some rank closes: its members that hold that up, by node.
  std::map<CommunicatorIndex, std::multimap<std::string_view, const Member*>> unclosed_;
  std::vector<Root> roots_;
};

}  // namespace ringside
