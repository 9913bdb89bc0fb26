#include "analysis/hang/wait_graph.h"

#include <algorithm>

#include "analysis/hang/components.h"
#include "analysis/hang/window_locks.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

bool is_frozen(const JobState& state, RankIndex rank) {
  return state.job().ranks[rank].process->frozen;
}

bool is_held_up(const JobState& state, const Endings& endings, RankIndex rank) {
  const std::vector<Wait>& waits = state.of(rank).waits;
  if (std::ranges::all_of(waits, &Wait::may_only_listen) || endings.failed_first(rank) ||
      is_frozen(state, rank)) {
    return false;
  }
  // A rank that exits with status 0 has only missed the ends of its last calls, unless a partner is
  // missing.
  return !endings.has_exited(rank) ||
         std::ranges::any_of(waits, [&](const Wait& wait) { return state.lacks_partner(wait); });
}

// If all ranks are in calls, so are the unknown ranks that a creation waits for.
bool are_all_in_calls(const JobState& state) {
  const Job& job = state.job();
  for (RankIndex rank = 0; rank < state.rank_count(); ++rank) {
    if (!state.of(rank).is_in_call()) return false;
  }
  return job.missing_ranks.empty() &&
         state.rank_count() >= job.processes[0]->launcher_size().value_or(0);
}

// Whether a rank that is in no call has been seen at work too lately for its silence to be a stall.
bool is_working(const JobState& state, RankIndex rank) {
  const Process& process = *state.job().ranks[rank].process;
  const Nanoseconds worked = process.snapshot.worked_until;
  if (!process.is_watched) return worked != 0 && !process.frozen && !state.of(rank).is_in_call();
  // Only a look can show that the work is over, and on a busy node one takes seconds.
  const Nanoseconds looked = std::max(process.snapshot.taken, process.observed - kLongestLook);
  return process.running && !process.frozen && !state.of(rank).is_in_call() &&
         worked > state.of(rank).last_movement && looked - worked < process.stall_after;
}

// Ranks mostly run one program, so of the calls that wait for a rank, its own next one is that
// which the fewest calls came before. Their times only tell which of the waiting ranks was quicker.
// A communicator's collectives have an order of their own.
bool comes_before(const Wait& one, const Wait& other) {
  if (!one.is_point_to_point() && one.call->communicator == other.call->communicator &&
      one.sequence != other.sequence) {
    return one.sequence < other.sequence;
  }
  return std::pair(one.call->serial, one.call->called) <
         std::pair(other.call->serial, other.call->called);
}

// A summary of all ranks that wait for a node, directly or not.
struct Upstream {
  Nanoseconds last_movement = 0;
  // The last movement of the ranks that have gone on with other calls.
  Nanoseconds last_busy = 0;
  // The last time that one of them was still waiting.
  Nanoseconds waiting_until = 0;
  // These three describe only the calls that wait for the node directly.
  Nanoseconds usual = 0;
  const Wait* collective = nullptr;
  const Wait* p2p = nullptr;
  bool given_up = false;
  bool waits_again = false;
  bool reports_stall = false;

  void add(const Upstream& other) {
    last_movement = std::max(last_movement, other.last_movement);
    last_busy = std::max(last_busy, other.last_busy);
    waiting_until = std::max(waiting_until, other.waiting_until);
    given_up = given_up || other.given_up;
    waits_again = waits_again || other.waits_again;
    reports_stall = reports_stall || other.reports_stall;
  }

  void add_direct(const Wait& wait) {
    usual = std::max(usual, wait.usual);
    const Wait*& kept = wait.is_point_to_point() ? p2p : collective;
    if (kept == nullptr || comes_before(wait, *kept)) kept = &wait;
  }
};

}  // namespace

WaitGraph::WaitGraph(const JobState& state, const Endings& endings)
    : state_(state),
      endings_(endings),
      all_are_in_calls_(endings.first_failures().empty() && are_all_in_calls(state)),
      edges_(2 * static_cast<std::size_t>(state.rank_count())) {
  for (RankIndex rank = 0; rank < state.rank_count(); ++rank) {
    if (endings.failed_first(rank) || is_frozen(state, rank)) continue;
    for (const Wait& wait : state.of(rank).waits) {
      if (!wait.is_parked() && !wait.is_in_open_group()) add_edges(rank, wait);
    }
    if (edges_[rank].empty() && !state.of(rank).waits.empty() && !state.job().is_watched()) {
      add_presumed_edge(rank, state.of(rank).waits[0]);
    }
  }
  waiters_.resize(edges_.size());
  for (std::size_t node = 0; node < edges_.size(); ++node) {
    for (const Edge& edge : edges_[node]) waiters_[edge.to].push_back(static_cast<int>(node));
  }
  find_roots();
}

std::optional<int> WaitGraph::node_awaited(const Member& partner, const Wait& wait) const {
  // A dead rank is missed even if it made its call, since its data may be lost.
  if (endings_.failed_first(partner.rank)) return departed_node(partner.rank);
  if (!state_.is_known(&partner)) return std::nullopt;
  if (state_.owes(partner, wait)) {
    return endings_.has_left(partner) ? departed_node(partner.rank) : partner.rank;
  }
  if (is_frozen(state_, partner.rank) ||
      (wait.has_started() && state_.has_not_started(partner, wait))) {
    return partner.rank;
  }
  return std::nullopt;
}

int WaitGraph::collective_node(const Wait& wait) {
  const CommunicatorIndex communicator = wait.call->communicator;
  const auto [entry, is_new] = collectives_.try_emplace(
      {communicator, wait.sequence, wait.has_started()}, static_cast<int>(edges_.size()));
  if (is_new) {
    std::vector<Edge>& edges = edges_.emplace_back();
    for (const Member& member : state_.job().communicators[communicator].members) {
      if (const auto node = node_awaited(member, wait)) edges.push_back({*node, &wait});
    }
  }
  return entry->second;
}

// A receive from any rank has an edge to every member, because any of them could send.
int WaitGraph::wildcard_node(const Wait& wait) {
  const CommunicatorIndex communicator = wait.call->communicator;
  const auto [entry, is_new] =
      collectives_.try_emplace({communicator, 0, false}, static_cast<int>(edges_.size()));
  if (!is_new) return entry->second;
  std::vector<Edge>& edges = edges_.emplace_back();
  const std::vector<Member>& members = state_.job().communicators[communicator].members;
  const auto has_left = [&](const Member& member) { return endings_.has_left(member); };
  // Ranks that have left are missed only if nobody else could send.
  const bool is_alone = std::ranges::all_of(members, [&](const Member& member) {
    const std::vector<Wait>& waits = state_.of(member.rank).waits;
    return has_left(member) || (!waits.empty() && waits[0].is_from_any_rank());
  });
  for (const Member& member : members) {
    if (endings_.failed_first(member.rank) || (is_alone && has_left(member))) {
      edges.push_back({departed_node(member.rank), &wait});
    } else if (!has_left(member)) {
      edges.push_back({member.rank, &wait});
    }
  }
  return entry->second;
}

// This node stands for an unknown rank, and so has an edge to every rank.
int WaitGraph::any_rank_node(const Wait& wait) {
  if (any_rank_node_ < 0) {
    any_rank_node_ = node_count();
    std::vector<Edge>& edges = edges_.emplace_back();
    for (RankIndex rank = 0; rank < state_.rank_count(); ++rank) edges.push_back({rank, &wait});
  }
  return any_rank_node_;
}

// Any rank that has not finished could set a key.
int WaitGraph::store_node(const Wait& wait) {
  if (store_node_ >= 0) return store_node_;
  store_node_ = node_count();
  std::vector<Edge>& edges = edges_.emplace_back();
  for (RankIndex rank = 0; rank < state_.rank_count(); ++rank) {
    const Process& process = *state_.job().ranks[rank].process;
    if (endings_.failed_first(rank)) {
      edges.push_back({departed_node(rank), &wait});
    } else if (state_.of(rank).known && (process.ended == 0 || process.wait_status != 0)) {
      edges.push_back({rank, &wait});
    }
  }
  return store_node_;
}

// This node has an edge to each rank that is in no call and may owe one, unless those outnumber the
// ranks that wait: then the few are as likely to be the odd ones.
int WaitGraph::idle_ranks_node(const Wait& wait) {
  const Job& job = state_.job();
  const Communicator& communicator = job.communicator_of(*wait.call);
  const bool is_any = communicator.members.front().has_unlisted_members;
  const auto [entry, is_new] =
      idle_ranks_nodes_.try_emplace(is_any ? -1 : wait.call->communicator, node_count());
  if (!is_new) return entry->second;
  std::vector<Edge>& edges = edges_.emplace_back();
  std::vector<bool> may_owe(job.ranks.size(), is_any);
  for (const Member& member : communicator.members) {
    may_owe[member.rank] = is_any || !member.is_counted || wait.is_point_to_point();
  }
  std::vector<Edge> idle;
  std::size_t waiting = 0;
  bool knows_all = job.missing_ranks.empty();
  for (RankIndex rank = 0; rank < state_.rank_count(); ++rank) {
    knows_all = knows_all && state_.of(rank).known;
    if (endings_.failed_first(rank)) {
      if (may_owe[rank]) edges.push_back({departed_node(rank), &wait});
    } else if (state_.of(rank).is_in_call() && !is_frozen(state_, rank)) {
      ++waiting;
    } else if (may_owe[rank] && state_.of(rank).known && !endings_.has_exited(rank)) {
      idle.push_back({rank, &wait});
    }
  }
  // A rank of which nothing is known may be the one that an unknown group lacks.
  const bool is_group_known =
      !is_any && !communicator.is_placeholder() && !wait.is_point_to_point();
  if (edges.empty() && idle.size() <= waiting && (knows_all || is_group_known)) edges = idle;
  return entry->second;
}

void WaitGraph::add_presumed_edge(RankIndex rank, const Wait& wait) {
  if (wait.is_point_to_point() ? wait.peer >= 0
                               : !state_.has_uncounted_members(wait.call->communicator)) {
    return;
  }
  const int node = idle_ranks_node(wait);
  if (!edges_[node].empty()) edges_[rank].push_back({node, &wait});
}

// Closing a communicator waits until its other members on the node have let go of it.
void WaitGraph::add_edges_to_node(RankIndex rank, const Wait& wait) {
  const Job& job = state_.job();
  const Member* parent = job.communicator_of(*wait.call).parent;
  if (parent == nullptr) return;
  const auto [entry, is_new] = unclosed_.try_emplace(parent->communicator);
  const auto has_let_go = [&](const Member& member) {
    const std::vector<Wait>& waits = state_.of(member.rank).waits;
    const BlockingCall* closing = member.closing_call;
    if (closing == nullptr) {
      // A member that was killed with the job still counts as having held the closing up.
      return member.closed != 0 || endings_.has_exited(member.rank);
    }
    return !closing->is_pending() ||
           (!closing->waits_for_graphs() && std::ranges::all_of(waits, &Wait::is_management));
  };
  for (const Member& member : is_new ? std::span(job.communicators[parent->communicator].members)
                                     : std::span<const Member>()) {
    if (state_.is_known(&member) && !has_let_go(member)) {
      entry->second.emplace(member.node(), &member);
    }
  }
  const auto [first, last] = entry->second.equal_range(parent->node());
  for (auto each = first; each != last; ++each) {
    const RankIndex peer = each->second->rank;
    // The ranks of one process close their communicators one after the other.
    if (each->second->process == parent->process) continue;
    edges_[rank].push_back({endings_.failed_first(peer) ? departed_node(peer) : peer, &wait});
  }
}

// Such a call waits for the holders of a lock, or else for its targets to enter the library.
void WaitGraph::add_passive_edges(RankIndex rank, const Wait& wait) {
  for (const RankIndex holder : find_lock_holders(state_, wait)) {
    edges_[rank].push_back({endings_.failed_first(holder) ? departed_node(holder) : holder, &wait});
  }
  if (!edges_[rank].empty()) return;
  for (const Member& target : state_.job().communicator_of(*wait.call).members) {
    if (target.rank == rank || (wait.peer >= 0 && target.number != wait.peer)) continue;
    if (const auto node = node_awaited(target, wait)) edges_[rank].push_back({*node, &wait});
  }
}

void WaitGraph::add_edges(RankIndex rank, const Wait& wait) {
  const CommunicatorIndex index = wait.call->communicator;
  const Communicator& communicator = state_.job().communicators[index];
  if (wait.is_for_keys()) {
    const int node = store_node(wait);
    edges_[rank].push_back({node, &wait});
  } else if (wait.is_management() && wait.call->member->joining_call->waits_for_node()) {
    add_edges_to_node(rank, wait);
  } else if (all_are_in_calls_ && communicator.awaits_unknown_ranks()) {
    const int node = any_rank_node(wait);
    edges_[rank].push_back({node, &wait});
  } else if (!wait.is_point_to_point()) {
    const int node = collective_node(wait);
    if (!edges_[node].empty()) edges_[rank].push_back({node, &wait});
  } else if (is_passive(wait.call->function)) {
    add_passive_edges(rank, wait);
  } else if (wait.peer >= 0) {
    const Member* peer = communicator.find(wait.peer);
    const auto node =
        peer != nullptr && peer->rank != rank ? node_awaited(*peer, wait) : std::nullopt;
    if (node) edges_[rank].push_back({*node, &wait});
  } else if (!state_.job().is_watched()) {
    // The call has a peer, which its source does not give.
    return;
  } else if (wait.is_message() && !state_.has_unknown_members(index)) {
    const int node = wildcard_node(wait);
    edges_[rank].push_back({node, &wait});
  } else if (!state_.has_unknown_members(index)) {
    // The library names a peer only once it has connected to it. If all members but one are in
    // calls, that one is what they are all waiting for.
    const auto [entry, is_new] = sole_idle_member_.try_emplace(index, -1);
    const auto is_idle = [&](const Member& member) {
      return state_.of(member.rank).waits.empty() || endings_.failed_first(member.rank);
    };
    const auto& members = communicator.members;
    if (is_new && std::ranges::count_if(members, is_idle) == 1) {
      entry->second = std::ranges::find_if(members, is_idle)->number;
    }
    if (const Member* idle = communicator.find(entry->second)) {
      const bool departed = endings_.failed_first(idle->rank) || endings_.has_left(*idle);
      edges_[rank].push_back({departed ? departed_node(idle->rank) : idle->rank, &wait});
    }
  }
}

void WaitGraph::find_roots() {
  const int ranks = state_.rank_count();
  // Ranks that are all inside one call have no edges between them, but it moves if any of them
  // does.
  std::vector<Nanoseconds> last_movement_in(state_.job().communicators.size());
  for (RankIndex rank = 0; rank < ranks; ++rank) {
    for (const Wait& wait : state_.of(rank).waits) {
      Nanoseconds& last = last_movement_in[wait.call->communicator];
      if (!state_.of(rank).busy) last = std::max(last, state_.of(rank).last_movement);
    }
  }

  std::set<int> presumed;
  for (const auto& [communicator, node] : idle_ranks_nodes_) presumed.insert(node);
  std::vector<Upstream> upstream(edges_.size());
  std::vector<int> component_of(edges_.size(), -1);
  int component_index = 0;
  for (const std::vector<int>& component : strong_components(edges_)) {
    Upstream joint;
    Root root;
    Nanoseconds present_until = kNever;
    for (const int node : component) {
      component_of[node] = component_index;
      joint.add(upstream[node]);
      joint.usual = std::max(joint.usual, upstream[node].usual);
      if (node >= 2 * ranks) continue;
      const RankIndex rank = node < ranks ? node : node - ranks;
      root.ranks.push_back(rank);
      root.departed = node >= ranks;
      if (root.departed) continue;
      present_until = std::min(present_until, endings_.present_until(state_, rank));
      const RankState& rank_state = state_.of(rank);
      if (!rank_state.waits.empty()) {
        Nanoseconds& last = rank_state.busy ? joint.last_busy : joint.last_movement;
        last = std::max(last, rank_state.last_movement);
        joint.waits_again = joint.waits_again || rank_state.waits_again;
      }
      if (is_held_up(state_, endings_, rank)) {
        joint.waiting_until = std::max(joint.waiting_until, endings_.present_until(state_, rank));
        joint.reports_stall |= state_.job().ranks[rank].process->reports_stall;
        joint.given_up = joint.given_up || endings_.of(rank).value_or(RankEnding()).manner ==
                                               RankEnding::Manner::kFailed;
      }
    }

    bool is_root = !root.ranks.empty();
    for (const int node : component) {
      for (const Edge& edge : edges_[node]) {
        is_root = is_root && component_of[edge.to] == component_index;
        upstream[edge.to].add(joint);
        upstream[edge.to].add_direct(*edge.wait);
        if (node >= 2 * ranks) {
          upstream[edge.to].usual = std::max(upstream[edge.to].usual, upstream[node].usual);
        }
      }
    }
    ++component_index;
    if (!is_root || joint.waiting_until == 0) continue;

    for (const RankIndex rank : root.departed ? std::vector<RankIndex>() : root.ranks) {
      // A root that keeps working is slow, not stuck, until a waiting rank gives up.
      if (joint.given_up && state_.of(rank).waits.empty()) continue;
      joint.last_movement = std::max(joint.last_movement, state_.of(rank).last_movement);
      for (const Wait& wait : state_.of(rank).waits) {
        if (wait.is_parked()) continue;
        joint.usual = std::max(joint.usual, wait.usual);
        joint.last_movement =
            std::max(joint.last_movement, last_movement_in[wait.call->communicator]);
      }
    }
    // A rank may leave a call open on purpose and go on, but not if its partner is gone.
    if (joint.last_movement == 0 && (root.departed || joint.waits_again)) {
      joint.last_movement = joint.last_busy;
    }
    if (joint.last_movement == 0) continue;
    sort_unique(root.ranks);
    root.nodes = component;
    root.awaited_collective = upstream[component[0]].collective;
    root.awaited_p2p = upstream[component[0]].p2p;
    root.since = joint.last_movement;
    root.quiet = std::max<Nanoseconds>(
        std::min(joint.waiting_until, present_until) - joint.last_movement, 0);
    root.usual = joint.usual;
    root.given_up = joint.given_up;
    const auto is_idle = [&](RankIndex rank) { return !root.departed && state_.of(rank).idle; };
    root.is_working = root.ranks.size() == 1 && !root.departed && !root.given_up &&
                      is_working(state_, root.ranks[0]);
    root.stalled =
        !root.is_working && std::ranges::none_of(root.ranks, is_idle) &&
        (joint.reports_stall || is_stall(state_.job(), root.quiet, root.usual, root.given_up));
    const std::vector<int>& waiters = waiters_[component[0]];
    root.is_presumed = !waiters.empty() && std::ranges::all_of(waiters, [&](int waiter) {
      return presumed.contains(waiter);
    });
    roots_.push_back(std::move(root));
  }
}

std::vector<RankIndex> WaitGraph::waiting_for(const std::vector<const Root*>& roots) const {
  std::vector<bool> reached(edges_.size());
  std::vector<int> pending;
  for (const Root* root : roots) {
    pending.insert(pending.end(), root->nodes.begin(), root->nodes.end());
  }
  std::vector<RankIndex> waiting;
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    if (node < state_.rank_count() && !state_.of(node).waits.empty()) waiting.push_back(node);
    pending.insert(pending.end(), waiters_[node].begin(), waiters_[node].end());
  }
  sort_unique(waiting);
  return waiting;
}

}  // namespace ringside
