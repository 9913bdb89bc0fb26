#include "report/html/figures.h"

namespace ringside {
namespace {

constexpr std::size_t kLatestRanks = 6;

// In thousandths of each column's time. Empty for a rank without peers.
std::vector<int> lateness_cells(const Lateness& lateness, std::size_t rank, const Bins& columns) {
  const std::vector<Nanoseconds>& lag = lateness.lag[rank];
  std::vector<int> cells;
  for (std::size_t bin = 0; !lag.empty() && bin < columns.size(); ++bin) {
    Nanoseconds sum = 0;
    for (std::size_t column = columns.begin(bin); column < columns.end(bin); ++column) {
      sum += lag[column];
    }
    const Nanoseconds time = lateness.edges[columns.end(bin)] - lateness.edges[columns.begin(bin)];
    cells.push_back(static_cast<int>(
        std::clamp(std::round(1000 * to_seconds(sum) / to_seconds(std::max<Nanoseconds>(time, 1))),
                   -1000.0, 1000.0)));
  }
  return cells;
}

// Culprits score highest, then ranks by their total lateness, and ranks without peers lowest.
std::vector<std::pair<bool, Nanoseconds>> lateness_scores(const Report& report,
                                                          const Blame& blame) {
  std::vector<std::pair<bool, Nanoseconds>> scores;
  for (const std::vector<Nanoseconds>& row : report.breakdown().lateness.lag) {
    scores.emplace_back(blame.has(report.verdict.job->ranks[scores.size()].number),
                        row.empty() ? -kNever : 0);
    for (const Nanoseconds lag : row) scores.back().second += lag;
  }
  return scores;
}

}  // namespace

Json lateness_figure(const Report& report, const Blame& blame) {
  const Lateness& lateness = report.breakdown().lateness;
  const auto is_empty = [](const std::vector<Nanoseconds>& row) { return row.empty(); };
  if (lateness.edges.size() < 2 || std::ranges::all_of(lateness.lag, is_empty)) return {};
  const auto seconds = [&](Nanoseconds time) {
    return to_seconds(time - report.timeline.selection.origin);
  };
  const Bins columns(lateness.edges.size() - 1);
  const Bins rows(lateness.lag.size());
  Json json;
  for (std::size_t bin = 0; bin < columns.size(); ++bin) {
    json["edges"].push_back(seconds(lateness.edges[columns.begin(bin)]));
  }
  json["edges"].push_back(seconds(lateness.edges.back()));
  const std::vector<Rank>& ranks = report.verdict.job->ranks;
  const std::vector<std::pair<bool, Nanoseconds>> scores = lateness_scores(report, blame);
  // A row shows its latest rank. A mean would hide a straggler among many ranks, and each cell's
  // maximum would bury it under their chance pauses.
  const auto add_row = [&](const char* list, std::size_t begin, std::size_t end) {
    const std::size_t rank =
        std::max_element(scores.begin() + begin, scores.begin() + end) - scores.begin();
    json[list].push_back({{"first", ranks[begin].number},
                          {"last", ranks[end - 1].number},
                          {"rank", ranks[rank].number},
                          {"is_culprit", scores[rank].first},
                          {"cells", lateness_cells(lateness, rank, columns)}});
  };
  for (std::size_t bin = 0; bin < rows.size(); ++bin) {
    add_row("rows", rows.begin(bin), rows.end(bin));
  }
  json["latest"] = Json::array();
  for (const std::size_t rank : highest(scores, rows.width > 1 ? kLatestRanks : 0)) {
    add_row("latest", rank, rank + 1);
  }
  const std::vector<Finding>& findings = report.verdict.diagnosis.findings;
  const bool began_later =
      !findings.empty() && findings[0].slowness && findings[0].slowness->began_later;
  json["since"] = began_later ? Json(seconds(findings[0].slowness->since)) : Json();
  return json;
}

}  // namespace ringside
