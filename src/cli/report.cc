#include <ostream>

#include "analysis/diagnose.h"
#include "base/output_file.h"
#include "cli/selection.h"
#include "cli/verdicts/verdict.h"
#include "report/html/page.h"
#include "report/profile/report_json.h"

namespace ringside {
namespace {

// A hung job has a pace too.
Verdict verdict_with_pace(const Attempts& attempts, const Job* job) {
  Verdict verdict = make_full_verdict(attempts, job);
  if (job != nullptr) diagnose_speed(*job, verdict.diagnosis);
  return verdict;
}

// Its parts point at each other.
struct ReportedRun {
  ReportedRun(const SelectionOptions& options, Grouping grouping)
      : attempts(recover_and_read(options.recording, {.only_folder = options.agent})),
        selection(choose_selection(attempts, options)),
        report(verdict_with_pace(attempts, selection.job), selection, grouping) {}

  // They take another pass over the profile, so only those who need them ask.
  ComparedRun with_profiles() {
    if (!profiles) profiles.emplace(selection);
    return {report, *profiles};
  }

  Attempts attempts;
  Selection selection;
  Report report;
  std::optional<RankProfiles> profiles;
};

bool chooses_no_process(const Timeline& timeline) {
  return !timeline.selection.ranks.empty() &&
         std::ranges::none_of(timeline.processes, [&](const TimelineProcess& process) {
           return timeline.selection.has_rank(process.rank);
         });
}

void print_report(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
}

void save_page(const std::string& path, std::string_view page) {
  if (path == "-") return print_report(page);
  write_output(path, [&](std::ostream& out) { out << page; });
}

std::string name_of_recording(const Path& directory) {
  return std::filesystem::canonical(directory).filename().string();
}

}  // namespace

int report_job(const ReportOptions& options) {
  if (options.html == "-" && options.json) {
    throw std::runtime_error("--json takes standard output, so --html must name a file");
  }
  ReportedRun run(options.selection, grouping_named(options.by));
  // The text says so in a note, but nobody would look for one in a page.
  if (!options.html.empty() && chooses_no_process(run.report.timeline)) {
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
    save_page(options.html, report_as_html(run.report, run.with_profiles().profiles, comparison,
                                           name_of_recording(options.selection.recording)));
  }
  if (options.json) {
    print_report(report_as_json(run.report, comparison));
  } else if (options.html.empty()) {
    print_report(comparison ? comparison_as_text(*comparison, options.all)
                            : report_as_text(run.report, options.all));
  }
  return 0;
}

}  // namespace ringside
