// Reduces the wait graph to a few groups of ranks, so that it can be read at any size.
#include <set>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

// Ranks further away than this share the last row, and a row's smallest groups become one.
constexpr int kFurthestRow = 5;
constexpr std::size_t kGroupsInRow = 4;

class WaitGrouper {
 public:
  WaitGrouper(const HangContext& context, const std::vector<Finding>& findings)
      : context_(context),
        graph_(context.graph),
        is_culprit_(context.job.ranks.size()),
        group_of_(graph_.node_count(), -1) {
    for (const Finding& finding : findings) {
      for (const RankIndex rank : finding.culprits) is_culprit_[rank] = true;
    }
  }

  std::vector<WaitGroup> group() {
    const std::vector<std::vector<int>> rows = arrange_in_rows();
    for (int distance = 0; distance < std::ssize(rows); ++distance) {
      for (const std::vector<int>& nodes : split_row(rows[distance])) add_group(nodes, distance);
    }
    connect_groups();
    return std::move(groups_);
  }

 private:
  // The nodes of ranks, by how many calls lie between them and a cause.
  std::vector<std::vector<int>> arrange_in_rows() const {
    std::vector<bool> reached(graph_.node_count());
    std::vector<int> pending;
    for (const Root& root : graph_.roots()) {
      if (root.stalled || is_culprit_[root.ranks[0]]) {
        pending.insert(pending.end(), root.nodes.begin(), root.nodes.end());
      }
    }
    std::vector<std::vector<int>> rows;
    while (!pending.empty()) {
      std::vector<int> row;
      while (!pending.empty()) {
        const int node = pending.back();
        pending.pop_back();
        if (reached[node]) continue;
        reached[node] = true;
        if (graph_.rank_at(node)) {
          row.push_back(node);
        } else {
          pending.insert(pending.end(), graph_.waiters_of(node).begin(),
                         graph_.waiters_of(node).end());
        }
      }
      for (const int node : row) {
        pending.insert(pending.end(), graph_.waiters_of(node).begin(),
                       graph_.waiters_of(node).end());
      }
      if (rows.size() <= kFurthestRow) rows.emplace_back();
      rows.back().insert(rows.back().end(), row.begin(), row.end());
    }
    return rows;
  }

  const Wait* wait_at(int node) const {
    if (graph_.is_departed(node)) return nullptr;
    const std::vector<WaitGraph::Edge>& edges = graph_.edges_of(node);
    return edges.empty() ? context_.front_wait(*graph_.rank_at(node)) : edges.front().wait;
  }

  // Splits by the exact call if that makes few groups, or else by the kind of call. Culprits come
  // first.
  std::vector<std::vector<int>> split_row(std::vector<int> row) const {
    std::sort(row.begin(), row.end());
    using Key = std::tuple<bool, bool, Function, int, CommunicatorIndex, std::uint64_t, int>;
    std::map<Key, std::vector<int>> by_key;
    for (const bool is_exact : {true, false}) {
      by_key.clear();
      for (const int node : row) {
        Key key{is_culprit_[*graph_.rank_at(node)], graph_.is_departed(node), {}, 0, 0, 0, 0};
        if (const Wait* wait = wait_at(node)) {
          auto& [culprit, departed, function, size, communicator, sequence, peer] = key;
          function = wait->call->function;
          size = context_.job.communicator_of(*wait->call).size;
          if (is_exact) {
            communicator = wait->call->communicator;
            sequence = wait->sequence;
            peer = wait->peer;
          }
        }
        by_key[key].push_back(node);
      }
      if (by_key.size() <= kGroupsInRow) break;
    }
    std::vector<std::vector<int>> parts;
    parts.reserve(by_key.size());
    for (auto& [key, nodes] : by_key) parts.push_back(std::move(nodes));
    const auto weight = [&](const std::vector<int>& nodes) {
      return std::tuple(bool{is_culprit_[*graph_.rank_at(nodes[0])]}, nodes.size(), -nodes[0]);
    };
    std::sort(parts.begin(), parts.end(),
              [&](const auto& left, const auto& right) { return weight(left) > weight(right); });
    for (; parts.size() > kGroupsInRow; parts.pop_back()) {
      std::vector<int>& rest = parts[kGroupsInRow - 1];
      rest.insert(rest.end(), parts.back().begin(), parts.back().end());
    }
    return parts;
  }

  void add_group(const std::vector<int>& nodes, int distance) {
    WaitGroup group;
    group.distance = distance;
    group.departed = group.is_culprit = true;
    std::set<std::tuple<CommunicatorIndex, Function, std::uint64_t, int>> calls;
    std::set<Function> functions;
    std::set<CommunicatorIndex> communicators;
    for (const int node : nodes) {
      group_of_[node] = static_cast<int>(groups_.size());
      group.ranks.push_back(*graph_.rank_at(node));
      group.departed = group.departed && graph_.is_departed(node);
      group.is_culprit = group.is_culprit && is_culprit_[group.ranks.back()];
      const Wait* wait = wait_at(node);
      if (wait == nullptr) continue;
      if (!group.call) group.call = wait->reference();
      const Function function = wait->call->function;
      calls.emplace(wait->call->communicator, function, wait->sequence, wait->peer);
      functions.insert(function);
      communicators.insert(wait->call->communicator);
    }
    sort_unique(group.ranks);
    group.is_one_call = calls.size() == 1;
    group.functions.assign(functions.begin(), functions.end());
    group.communicators.assign(communicators.begin(), communicators.end());
    groups_.push_back(std::move(group));
  }

  void connect_groups() {
    // The groups that each collective waits for, found once for all its waiters.
    std::map<int, std::set<int>> beyond;
    std::vector<std::set<int>> awaited(groups_.size());
    for (int node = 0; node < graph_.node_count(); ++node) {
      if (group_of_[node] < 0) continue;
      for (const WaitGraph::Edge& edge : graph_.edges_of(node)) {
        const auto [entry, is_new] = beyond.try_emplace(edge.to);
        if (is_new && graph_.rank_at(edge.to)) {
          entry->second.insert(group_of_[edge.to]);
        } else if (is_new) {
          for (const WaitGraph::Edge& next : graph_.edges_of(edge.to)) {
            entry->second.insert(group_of_[next.to]);
          }
        }
        awaited[group_of_[node]].insert(entry->second.begin(), entry->second.end());
      }
    }
    for (int index = 0; index < std::ssize(groups_); ++index) {
      awaited[index].erase(-1);
      // A receive from any rank has an edge to its own rank too.
      if (groups_[index].ranks.size() == 1) awaited[index].erase(index);
      groups_[index].awaited.assign(awaited[index].begin(), awaited[index].end());
    }
  }

  const HangContext& context_;
  const WaitGraph& graph_;
  std::vector<bool> is_culprit_;
  // By node; -1 if it is in none.
  std::vector<int> group_of_;
  std::vector<WaitGroup> groups_;
};

}  // namespace

std::vector<WaitGroup> group_waits(const HangContext& context,
                                   const std::vector<Finding>& findings) {
  const auto has_waiters = [](const Finding& finding) { return !finding.waiting.empty(); };
  if (std::ranges::none_of(findings, has_waiters)) return {};
  return WaitGrouper(context, findings).group();
}

}  // namespace ringside
