#include "output/profile/report.h"

#include "cli/selection.h"

namespace ringside {

int report_job(const ReportOptions& options) {
  const Attempts attempts = build_attempts(read_recording(options.selection.recording));
  const Selection selection = choose_selection(attempts, options.selection);
  const Report report(selection, grouping_named(options.by));
  const std::string text =
      options.json ? report_as_json(report) : report_as_text(report, options.all);
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
  return 0;
}

}  // namespace ringside
