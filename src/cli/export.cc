#include <algorithm>
#include <iostream>

#include "base/output_file.h"
#include "base/text.h"
#include "cli/selection.h"
#include "cli/verdicts/verdict.h"
#include "interpret/nccl/proxy_trace.h"
#include "report/profile/exports.h"
#include "report/profile/report_causal.h"

namespace ringside {
namespace {

template <class Write>
Notes write_stream(const std::string& output, Write write) {
  Notes notes;
  if (output != "-") {
    write_output(output, [&](std::ostream& out) { notes = write(out); });
  } else {
    notes = write(std::cout);
    if (!std::cout.flush()) throw_errno("cannot write to standard output");
  }
  return notes;
}

Notes export_proxytrace(const ExportOptions& options) {
  const SelectionOptions& chosen = options.selection;
  if (!chosen.ranks.empty() || chosen.from_seconds > 0 ||
      chosen.to_seconds < SelectionOptions().to_seconds) {
    throw std::runtime_error(
        "a proxy trace is always whole, so it takes no --ranks, --from or --to");
  }
  const Attempts attempts =
      recover_and_read(chosen.recording, {.with_history = true, .only_folder = chosen.agent});
  const Verdict verdict = choose_verdict(attempts, chosen.attempt);
  const Job* job = verdict.job;
  Notes notes = write_stream(options.output, [&](std::ostream& out) {
    if (job != nullptr) write_proxy_trace(attempts, *job, out);
    return verdict.diagnosis.notes;
  });
  const auto has_transfers = [](const Rank& rank) { return !rank.transfers.empty(); };
  if (job == nullptr || std::ranges::none_of(job->ranks, has_transfers)) {
    tell_user("the recording has no proxy operations; only traffic over a network makes them");
  }
  return notes;
}

Notes export_coz(const ExportOptions& options) {
  const Attempts attempts =
      recover_and_read(options.selection.recording, {.only_folder = options.selection.agent});
  const std::string text = causal_as_coz(attempts.causal_runs());
  if (text.empty()) {
    const std::string problem = predict_gains(attempts.causal_runs()).problem;
    throw std::runtime_error(
        "the recording has no causal experiments: " +
        (problem.empty() ? "`ringside run --causal function` makes them" : problem));
  }
  return write_stream(options.output, [&](std::ostream& out) {
    out << text;
    return Notes();
  });
}

#if RINGSIDE_HAS_SQLITE
Notes export_database(const Selection& selection, const ExportOptions& options) {
  const Path output = options.output;
  std::error_code is_missing;
  if (output == "-" || (exists(output, is_missing) && !is_regular_file(output))) {
    throw std::runtime_error("a database must be a file: name it with -o");
  }
  Notes notes;
  write_output_through_draft(output, [&](const Path& draft) {
    try {
      notes = (options.format == "rocpd" ? write_rocpd : write_sqlite)(selection, draft);
    } catch (const std::exception& error) {
      throw std::runtime_error(output.string() + ": " + error.what());
    }
  });
  return notes;
}
#else
Notes export_database(const Selection& /*selection*/, const ExportOptions& /*options*/) {
  throw std::runtime_error("this ringside was built without SQLite");
}
#endif

Notes export_timeline(const ExportOptions& options) {
  if (options.format == "perfetto" && options.output == "-" && isatty(STDOUT_FILENO) != 0) {
    throw std::runtime_error("a Perfetto trace is not text: name a file with -o");
  }
  const Attempts attempts =
      recover_and_read(options.selection.recording, {.only_folder = options.selection.agent});
  const Selection selection = choose_selection(attempts, options.selection);
  if (options.format == "sqlite" || options.format == "rocpd") {
    return export_database(selection, options);
  }
  return write_stream(options.output, [&](std::ostream& out) {
    if (options.format == "perfetto") return write_perfetto(selection, out);
    const auto write = options.format == "hatchet" ? write_hatchet : write_folded;
    return write(selection, grouping_named(options.by), out);
  });
}

}  // namespace

int export_job(const ExportOptions& options) {
  for (const std::string& note : options.format == "proxytrace" ? export_proxytrace(options)
                                 : options.format == "coz"      ? export_coz(options)
                                                                : export_timeline(options)) {
    tell_user("note: " + note);
  }
  return 0;
}

}  // namespace ringside
