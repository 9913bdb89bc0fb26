#include "model/profile/call_tree.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace ringside {

void Durations::merge(const Durations& other) {
  if (other.count == 0) return;
  const double distance = other.mean() - mean();
  const auto weight = static_cast<double>(count) * static_cast<double>(other.count) /
                      static_cast<double>(count + other.count);
  squared_distances += other.squared_distances + distance * distance * weight;
  minimum = count > 0 ? std::min(minimum, other.minimum) : other.minimum;
  maximum = std::max(maximum, other.maximum);
  count += other.count;
  total += other.total;
}

double Durations::deviation() const {
  return count > 0 ? std::sqrt(squared_distances / static_cast<double>(count)) : 0;
}

std::uint32_t CallTree::child(std::uint32_t parent, std::uint32_t name) {
  const auto [id, is_new] = ids_.intern(parent, name);
  if (is_new) nodes_.emplace_back(Node{parent, {}}).entry.name = name;
  return id;
}

std::vector<ProfileEntry> CallTree::in_order() const {
  std::vector<Nanoseconds> totals(nodes_.size());
  std::vector<std::vector<std::uint32_t>> children(nodes_.size());
  // A child is always made after its parent.
  for (auto node = static_cast<std::uint32_t>(nodes_.size()); --node > kRoot;) {
    const Durations& visits = nodes_[node].entry.visits;
    if (visits.count > 0) totals[node] = visits.total;
    totals[nodes_[node].parent] += totals[node];
    children[nodes_[node].parent].push_back(node);
  }
  std::vector<ProfileEntry> entries;
  std::vector<std::pair<std::uint32_t, std::size_t>> pending = {{kRoot, 0}};
  while (!pending.empty()) {
    const auto [node, level] = pending.back();
    pending.pop_back();
    if (node != kRoot) {
      ProfileEntry& entry = entries.emplace_back(nodes_[node].entry);
      entry.total = totals[node];
      entry.depth = level - 1;
    }
    std::ranges::stable_sort(children[node], {}, [&](std::uint32_t each) { return totals[each]; });
    for (const std::uint32_t below : children[node]) pending.emplace_back(below, level + 1);
  }
  return entries;
}

std::vector<ProfileEntry> flatten(const std::vector<ProfileEntry>& tree) {
  std::map<std::uint32_t, ProfileEntry> by_name;
  std::vector<std::uint32_t> path;
  std::unordered_map<std::uint32_t, int> on_path;
  for (const ProfileEntry& node : tree) {
    for (; path.size() > node.depth; path.pop_back()) --on_path[path.back()];
    path.push_back(node.name);
    const bool is_outermost = on_path[node.name]++ == 0;
    if (node.count() == 0) continue;
    ProfileEntry& entry = by_name[node.name];
    entry.name = node.name;
    entry.visits.merge(node.visits);
    entry.total += is_outermost ? node.total : 0;
    entry.self += node.self;
    entry.samples += node.samples;
    entry.unfinished += node.unfinished;
    entry.untimed += node.untimed;
  }
  std::vector<ProfileEntry> entries;
  entries.reserve(by_name.size());
  for (const auto& [name, entry] : by_name) entries.push_back(entry);
  std::ranges::stable_sort(entries, std::greater(), [](const ProfileEntry& entry) {
    return std::pair(entry.self, entry.total);
  });
  return entries;
}

}  // namespace ringside
