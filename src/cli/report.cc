#include <ostream>

#include "analysis/diagnose.h"
#include "base/output_file.h"
#include "cli/selection.h"
#include "cli/verdicts/verdict.h"
#include "report/html/page.h"
#include "report/profile/report_json.h"

namespace ringside {
namespace {

// The report shows where the time went for a hung job too.
Verdict verdict_with_breakdown(const Attempts& attempts, const Job* job) {
  Verdict verdict = make_full_verdict(attempts, job);
  if (job != nullptr) diagnose_speed(*job, verdict.diagnosis);
  return verdict;
}

// Its members point at each other, so it must not be moved.
struct ReportedRun {
  ReportedRun(const SelectionOptions& options, Grouping grouping)
      : attempts(recover_and_read(options.recording, {.only_folder = options.agent})),
        selection(choose_selection(attempts, options)),
        report(verdict_with_breakdown(attempts, selection.job), selection, grouping) {
    report.causal = predict_gains(attempts.causal_runs());
  }

  // The profiles take another pass over the recording, so they are made on demand.
  ComparedRun with_profiles() {
    if (!profiles) profiles.emplace(selection);
    return {report, *profiles};
  }

  Attempts attempts;
  Selection selection;
  Report report;
  std::optional<RankProfiles> profiles;
};

}  // namespace

int report_job(const ReportOptions& options) {
  if (options.html == "-" && options.json) {
    throw std::runtime_error("--json takes standard output, so --html must name a file");
  }
  ReportedRun run(options.selection, grouping_named(options.by));
  // The text report says this in a note, but a note in a page would be overlooked.
  if (!options.html.empty() && run.report.timeline.matches_no_process()) {
    throw std::runtime_error("--ranks: no process has one of the ranks " + options.selection.ranks);
  }
  std::optional<ReportedRun> baseline;
  std::optional<RunComparison> comparison;
  if (!options.baseline.empty()) {
    SelectionOptions chosen = options.selection;
    chosen.recording = options.baseline;
    chosen.attempt = 0;
    chosen.agent.clear();
    baseline.emplace(chosen, Grouping::kNone);
    comparison = compare_runs(baseline->with_profiles(), run.with_profiles(), options.baseline);
  }
  if (!options.html.empty()) {
    const std::string page =
        report_as_html(run.report, run.with_profiles().profiles, comparison,
                       std::filesystem::canonical(options.selection.recording).filename());
    if (options.html == "-") {
      write_stdout(page);
    } else {
      write_output(options.html, [&](std::ostream& out) { out << page; });
    }
  }
  if (options.json) {
    write_stdout(report_as_json(run.report, comparison));
  } else if (options.html.empty()) {
    write_stdout(comparison ? comparison_as_text(*comparison, options.all)
                            : report_as_text(run.report, options.all));
  }
  return 0;
}

}  // namespace ringside
