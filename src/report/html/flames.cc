#include "base/text.h"
#include "report/html/figures.h"

namespace ringside {
namespace {

constexpr std::size_t kMostFlameRanks = 16;
constexpr std::size_t kMostFlameNodes = 2000;
constexpr std::size_t kLongestFrameName = 160;

class FlameView {
 public:
  FlameView(const RankProfiles& profiles, RankProfiles::View view) : profiles_(profiles) {
    for (const RankProfiles::Subject& subject : profiles.subjects) {
      const RankProfiles::Times& times = subject.times[view];
      if (!times.contains(0)) continue;
      subjects_.emplace_back(&subject, &times);
      for (const auto& [node, time] : times) sorted_[node].push_back(time);
    }
    for (auto& [node, times] : sorted_) std::ranges::sort(times);
  }

  bool is_empty() const { return subjects_.empty(); }

  Json finish(const char* name, const Blame& blame) const {
    const auto scores = transformed(subjects_, [&](const auto& each) {
      return std::pair(blame.has(each.first->rank), largest_surplus(*each.second));
    });
    const std::vector<std::size_t> shown = highest(scores, kMostFlameRanks);
    const std::vector<std::uint32_t> nodes = choose_nodes(shown);
    Json json = describe_nodes(nodes);
    json["name"] = name;
    json["count"] = subjects_.size();
    for (const std::size_t index : shown) {
      const auto& [subject, times] = subjects_[index];
      Json& rank = json["ranks"].emplace_back(
          Json{{"label", subject->label}, {"is_culprit", scores[index].first}});
      for (const std::uint32_t node : nodes) {
        rank["own"].push_back(time_in(*times, node) / 1000);
        rank["typical"].push_back(typical_of(node, time_in(*times, node)) / 1000);
      }
    }
    return json;
  }

 private:
  static Nanoseconds time_in(const RankProfiles::Times& times, std::uint32_t node) {
    const auto found = times.find(node);
    return found != times.end() ? found->second : 0;
  }

  // The median time in a node of all ranks but one, whose time is `own`. Absent ranks count as 0.
  Nanoseconds typical_of(std::uint32_t node, Nanoseconds own) const {
    if (subjects_.size() < 2 || !sorted_.contains(node)) return 0;
    const std::vector<Nanoseconds>& times = sorted_.at(node);
    const std::size_t zeros = subjects_.size() - times.size();
    const auto of_all = [&](std::size_t index) { return index < zeros ? 0 : times[index - zeros]; };
    const auto of_others = [&](std::size_t index) {
      return of_all(index) < own ? of_all(index) : of_all(index + 1);
    };
    const std::size_t others = subjects_.size() - 1;
    return (of_others((others - 1) / 2) + of_others(others / 2)) / 2;
  }

  // The most time that a rank spends in any one frame beyond the median rank.
  double largest_surplus(const RankProfiles::Times& times) const {
    Nanoseconds most = 0;
    for (const auto& [node, time] : times) most = std::max(most, time - typical_of(node, time));
    return to_seconds(most);
  }

  // The widest nodes, in the tree's order. Callers are always included, even unfinished regions.
  std::vector<std::uint32_t> choose_nodes(const std::vector<std::size_t>& shown) const {
    std::vector<Nanoseconds> widths(profiles_.nodes.size());
    for (const std::size_t index : shown) {
      for (const auto& [node, time] : *subjects_[index].second) {
        widths[node] = std::max(widths[node], time);
      }
    }
    for (const auto& [node, times] : sorted_) {
      widths[node] = std::max(widths[node], typical_of(node, 0));
    }
    for (std::size_t node = widths.size(); --node > 0;) {
      Nanoseconds& of_parent = widths[profiles_.nodes[node].parent];
      of_parent = std::max(of_parent, widths[node]);
    }
    std::vector<std::uint32_t> nodes;
    for (const std::size_t node : highest(widths, kMostFlameNodes)) {
      if (node == 0 || widths[node] > 0) nodes.push_back(static_cast<std::uint32_t>(node));
    }
    std::ranges::sort(nodes);
    return nodes;
  }

  // A node is written as its parent, its name, and whether it is Python.
  Json describe_nodes(const std::vector<std::uint32_t>& nodes) const {
    Json json;
    TextInterner names;
    for (const std::uint32_t node : nodes) {
      const std::string& name = profiles_.name_of(node);
      const auto [id, is_new] = names.intern(name);
      if (is_new) json["names"].push_back(ellipsized(name, kLongestFrameName));
      const auto parent = std::ranges::lower_bound(nodes, profiles_.nodes[node].parent);
      json["nodes"].push_back(
          std::tuple(parent - nodes.begin(), id - 1, profiles_.nodes[node].is_python ? 1 : 0));
    }
    return json;
  }

  const RankProfiles& profiles_;
  std::vector<std::pair<const RankProfiles::Subject*, const RankProfiles::Times*>> subjects_;
  // By node: the sorted times of the ranks that have it.
  std::unordered_map<std::uint32_t, std::vector<Nanoseconds>> sorted_;
};

}  // namespace

Json flames_figure(const RankProfiles& profiles, const Blame& blame) {
  using View = RankProfiles::View;
  Json views = Json::array();
  for (const auto& [view, name] :
       {std::pair(View::kMainThread, "Main thread, running or blocked"),
        std::pair(View::kOtherProcesses, "Its other processes"),
        std::pair(View::kRunning, "All threads, running"), std::pair(View::kRegions, "Regions")}) {
    const FlameView flames(profiles, view);
    if (!flames.is_empty()) views.push_back(flames.finish(name, blame));
  }
  return views;
}

}  // namespace ringside
