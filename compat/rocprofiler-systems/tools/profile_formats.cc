// The layouts of timemory, by which rocprofiler-systems writes its profiles.
#include <cmath>

#include "base/environment.h"
#include "base/text.h"
#include "output_keys.h"
#include "profiles.h"
#include "table.h"

namespace ringside::rocprofsys {
namespace {

struct ProfileRow {
  const ProfileNode& node;
  std::size_t depth;
  std::string label;
};

void add_rows(std::vector<ProfileRow>& rows, const ProfileNode& parent, const std::string& owner,
              std::size_t depth) {
  const std::string indent = depth > 0 ? std::string(2 * (depth - 1), ' ') + "|_" : "";
  for (const ProfileNode& node : parent.children) {
    rows.push_back({node, depth, fmt::format("{}>>> {}{}", owner, indent, node.name)});
    add_rows(rows, node, owner, depth + 1);
  }
}

std::vector<ProfileRow> rows_of(const Profile& profile) {
  std::vector<ProfileRow> rows;
  for (const auto& [number, root] : profile.threads) {
    const std::size_t digits = std::to_string(profile.threads.rbegin()->first).size();
    add_rows(rows, root, fmt::format("|{:0{}}", number, digits), 0);
  }
  add_rows(rows, profile.shared, "", 0);
  return rows;
}

Json measurement_as_json(const ProfileNode& node, const Component& component, double sum) {
  const auto raw = std::llround(sum * component.unit_value);
  return {{"entry",
           {{"laps", node.count},
            {"value", raw},
            {"accum", raw},
            {"repr_data", sum},
            {"repr_display", sum}}},
          {"stats",
           {{"sum", sum},
            {"count", node.count},
            {"mean", node.count > 0 ? sum / static_cast<double>(node.count) : 0}}}};
}

Json inclusive_as_json(const ProfileNode& node, const Component& component) {
  Json json = measurement_as_json(node, component, node.sum);
  json["stats"].update({{"min", node.minimum},
                        {"max", node.maximum},
                        {"sqr", node.sum_of_squares},
                        {"stddev", std::sqrt(node.variance())}});
  return json;
}

Json row_as_json(const ProfileRow& row, const Component& component) {
  Json json = {{"hash", std::hash<std::string>()(row.node.name)},
               {"prefix", row.label},
               {"depth", row.depth}};
  json.update(inclusive_as_json(row.node, component));
  return json;
}

// The root, at depth 0, has the hash 0, by which readers know to skip it.
Json tree_as_json(const ProfileNode& node, const Component& component, int depth) {
  const int pid = parse_integer<int>(variable("RINGSIDE_JOB_PID")).value_or(0);
  Json json = {{"node",
                {{"hash", depth > 0 ? std::hash<std::string>()(node.name) : 0},
                 {"prefix", node.name},
                 {"tid", Json::array({0})},
                 {"pid", Json::array({pid})},
                 {"depth", depth},
                 {"is_dummy", depth == 0},
                 {"inclusive", inclusive_as_json(node, component)},
                 {"exclusive", measurement_as_json(node, component, node.self)}}},
               {"children", Json::array()}};
  for (const ProfileNode& child : node.children) {
    json["children"].push_back(tree_as_json(child, component, depth + 1));
  }
  return json;
}

}  // namespace

std::string profile_as_text(const Profile& profile) {
  std::vector<Words> table = {
      split_at_any("LABEL,COUNT,DEPTH,METRIC,UNITS,SUM,MEAN,MIN,MAX,VAR,STDDEV,% SELF", ",")};
  for (const ProfileRow& row : rows_of(profile)) {
    const ProfileNode& node = row.node;
    Words& cells = table.emplace_back(Words{printable(row.label), std::to_string(node.count),
                                            std::to_string(row.depth), profile.component.name,
                                            profile.component.unit});
    for (const double value : {node.sum, node.mean(), node.minimum, node.maximum, node.variance(),
                               std::sqrt(node.variance())}) {
      cells.push_back(fmt::format("{:.6f}", value));
    }
    cells.push_back(fmt::format("{:.1f}", node.sum > 0 ? 100 * node.self / node.sum : 100));
  }
  return table_text(table, true, upper_case(profile.component.title));
}

Json profile_as_json(const Profile& profile, bool with_tree) {
  const Component& component = profile.component;
  const char* name = component.name;
  Json graph = Json::array();
  for (const ProfileRow& row : rows_of(profile)) graph.push_back(row_as_json(row, component));
  const Json rank = {
      {"rank", own_rank().value_or(0)}, {"graph_size", graph.size()}, {"graph", graph}};
  Json root;
  root["timemory"][name] = {{"properties", {{"id", name}, {"enum", upper_case(name)}}},
                            {"type", name},
                            {"description", component.title},
                            {"unit_value", std::llround(component.unit_value)},
                            {"unit_repr", component.unit},
                            {"thread_count", profile.threads.size()},
                            {"mpi_size", rank_count()},
                            {"num_ranks", 1},
                            {"ranks", Json::array({rank})}};
  if (!with_tree) return root;
  // Hatchet fails on threads whose trees differ, so this form adds them up.
  ProfileNode all = profile.shared;
  for (const auto& [number, top] : profile.threads) all.merge(top);
  root["timemory"][name]["graph"] = Json::array({Json::array({tree_as_json(all, component, 0)})});
  return root;
}

}  // namespace ringside::rocprofsys
