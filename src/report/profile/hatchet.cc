// Call trees as the list that Hatchet's GraphFrame.from_literal takes.
#include "report/json_values.h"
#include "report/profile/api_names.h"
#include "report/profile/exports.h"

namespace ringside {
namespace {

class SummaryWithCalls : public Summary {
 public:
  using Summary::Summary;

  std::map<std::string, Durations> calls;

 private:
  bool wants_communication() const override { return true; }
  void add_call(const Communication<Operation>& call) override {
    calls[api_name(call)].add(call.end - call.begin);
  }
  void add_api_call(const TimelineApiCall& call) override {
    calls[valid_utf8(call.item.name)].add(call.end - call.begin);
  }
};

// Hatchet takes the names of the metrics from one root, so all nodes have the same.
Json hatchet_node(std::string_view name, const char* type, const Durations& visits,
                  Nanoseconds total, Nanoseconds self) {
  return {{"frame", {{"name", name}, {"type", type}}},
          {"metrics",
           {{"time (inc)", to_seconds(total)},
            {"time", to_seconds(self)},
            {"count", visits.count},
            {"minimum", to_seconds(visits.minimum)},
            {"maximum", to_seconds(visits.maximum)},
            {"deviation", visits.deviation() / kSecond}}},
          {"children", Json::array()}};
}

Json hatchet_leaf(std::string_view name, const char* type, const Durations& visits) {
  return hatchet_node(name, type, visits, visits.total, visits.total);
}

Json hatchet_tree(const Summary& summary, const CallTree& tree) {
  Json tops = Json::array();
  // The lists of children along the path to the last entry.
  std::vector<Json*> path = {&tops};
  for (const ProfileEntry& entry : tree.in_order()) {
    const Summary::Name& name = summary.name_of(entry);
    const char* type = name.frame != nullptr ? "function"
                       : name.category       ? "region"
                       : entry.depth == 0    ? "process"
                                             : "thread";
    path.resize(entry.depth + 1);
    Json& node = path.back()->emplace_back(
        hatchet_node(name.label, type, entry.visits, entry.total, entry.self));
    if (name.frame != nullptr) {
      node["frame"]["file"] = name.frame->place.file;
      node["frame"]["module"] = name.frame->place.module;
    }
    path.push_back(&node["children"]);
  }
  return tops;
}

}  // namespace

Notes write_hatchet(const Selection& selection, Grouping grouping, std::ostream& out) {
  SummaryWithCalls summary(grouping);
  Timeline timeline(selection, summary);
  summary.add_up(timeline);
  // The kinds cover the same time more than once, so each has a root of its own.
  Json roots = Json::array();
  const auto add_root = [&](const char* name, Json children) {
    if (children.empty()) return;
    double total = 0;
    for (const Json& child : children) total += child["metrics"]["time (inc)"].get<double>();
    Json& root = roots.emplace_back(hatchet_node(name, "root", {}, from_seconds(total), 0));
    root["children"] = std::move(children);
  };
  add_root("regions", hatchet_tree(summary, summary.regions));
  add_root("ranges", hatchet_tree(summary, summary.ranges));
  add_root("running", hatchet_tree(summary, summary.running.tree));
  add_root("blocked", hatchet_tree(summary, summary.blocked.tree));
  add_root("calls", transformed(summary.calls, [](const auto& call) {
             return hatchet_leaf(call.first, "call", call.second);
           }));
  using enum GpuTotals::Group;
  for (const auto& [name, group] : {std::pair("GPU calls", kCalls), std::pair("kernels", kKernels),
                                    std::pair("copies", kCopies)}) {
    add_root(name, transformed(summary.gpu.by_time(group), [](const GpuTotals::Entry* entry) {
               return hatchet_leaf(entry->name, "gpu", entry->times);
             }));
  }
  if (roots.empty()) {
    // Hatchet cannot read an empty list.
    roots.push_back(hatchet_node("regions", "root", {}, 0, 0));
    timeline.notes.emplace_back(
        "there are no regions, samples or calls; `ringside run --sample` takes samples");
  }
  out << json_text(roots, -1) << '\n';
  return timeline.notes;
}

}  // namespace ringside
