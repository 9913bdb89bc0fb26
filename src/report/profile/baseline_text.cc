#include <fmt/format.h>

#include "report/lists.h"
#include "report/profile/baseline.h"
#include "report/profile/brief.h"

namespace ringside {

std::string comparison_as_text(const RunComparison& comparison, bool has_all) {
  TextTables text(has_all);
  text.line(comparison.summary);
  for (const std::string& note : comparison.notes) text.line("note: " + note);

  std::vector<std::string> findings;
  for (const auto& [state, list] :
       {std::pair("new", &comparison.new_findings), std::pair("gone", &comparison.gone_findings)}) {
    for (const Finding* finding : *list) {
      findings.push_back(
          fmt::format("{:>6}  {}: {}", state, name_of(finding->kind), finding->summary));
    }
  }
  text.table("Findings", "", findings);

  const auto setup = transformed(comparison.setup, [](const SetupChange& change) {
    return fmt::format("  {}: {} -> {}", change.name, change.before.value_or("not set"),
                       change.after.value_or("not set"));
  });
  text.table("Set-up", "", setup);

  const auto time = [](std::optional<double> seconds) {
    return seconds ? brief_time(*seconds * kSecond) : "-";
  };
  const auto changes = transformed(comparison.changes, [&](const TimeChange& change) {
    return fmt::format("{:>+9.1f}%{:>10}{:>9}  {:<8} {:<8} {}", 100 * change.share,
                       time(change.before), time(change.after), change.per, change.kind,
                       text.shortened(change.name));
  });
  text.table("Time, the biggest change first",
             fmt::format("{:>10}{:>10}{:>9}", "of the run", "baseline", "now"), changes);
  if (findings.empty() && setup.empty() && changes.empty()) {
    text.line("No finding, setting or time differs by more than noise.");
  }
  return text.finish();
}

}  // namespace ringside
