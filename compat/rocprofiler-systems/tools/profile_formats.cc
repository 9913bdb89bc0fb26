// The layouts of timemory, by which rocprofiler-systems writes its profiles.
#include <cmath>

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

Json row_as_json(const ProfileRow& row) {
  const ProfileNode& node = row.node;
  Json json = {
      {"hash", std::hash<std::string>()(node.name)}, {"prefix", row.label}, {"depth", row.depth}};
  Json& entry = json["entry"];
  entry["laps"] = node.count;
  for (const char* key : {"value", "accum"}) entry[key] = from_seconds(node.sum);
  for (const char* key : {"repr_data", "repr_display"}) entry[key] = node.sum;
  Json& stats = json["stats"] = {{"sum", node.sum}, {"count", node.count}, {"mean", node.mean()}};
  for (const auto& [key, value] :
       {std::pair("min", node.minimum), std::pair("max", node.maximum),
        std::pair("sqr", node.sum_of_squares), std::pair("stddev", std::sqrt(node.variance()))}) {
    stats[key] = node.has_spread ? Json(value) : Json();
  }
  return json;
}

}  // namespace

std::string profile_as_text(const Profile& profile) {
  std::vector<Words> table = {
      split_at_any("LABEL,COUNT,DEPTH,METRIC,UNITS,SUM,MEAN,MIN,MAX,VAR,STDDEV,% SELF", ",")};
  for (const ProfileRow& row : rows_of(profile)) {
    const ProfileNode& node = row.node;
    Words& cells =
        table.emplace_back(Words{printable(row.label), std::to_string(node.count),
                                 std::to_string(row.depth), profile.component.name, "sec"});
    for (const double value : {node.sum, node.mean()}) {
      cells.push_back(fmt::format("{:.6f}", value));
    }
    for (const double value :
         {node.minimum, node.maximum, node.variance(), std::sqrt(node.variance())}) {
      cells.push_back(node.has_spread ? fmt::format("{:.6f}", value) : "-");
    }
    cells.push_back(fmt::format("{:.1f}", node.sum > 0 ? 100 * node.self / node.sum : 100));
  }
  return table_text(table, true, upper_case(profile.component.title));
}

Json profile_as_json(const Profile& profile) {
  const auto& [name, title] = profile.component;
  Json graph = Json::array();
  for (const ProfileRow& row : rows_of(profile)) graph.push_back(row_as_json(row));
  const Json rank = {
      {"rank", own_rank().value_or(0)}, {"graph_size", graph.size()}, {"graph", graph}};
  Json root;
  root["timemory"][name] = {{"properties", {{"id", name}, {"enum", upper_case(name)}}},
                            {"type", name},
                            {"description", title},
                            {"unit_value", kSecond},
                            {"unit_repr", "sec"},
                            {"thread_count", profile.threads.size()},
                            {"mpi_size", rank_count()},
                            {"num_ranks", 1},
                            {"ranks", Json::array({rank})}};
  return root;
}

}  // namespace ringside::rocprofsys
