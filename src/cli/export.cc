#include <algorithm>
#include <fstream>
#include <iostream>

#include "cli/commands.h"
#include "output/proxytrace.h"
#include "output/verdict.h"
#include "support/text.h"

namespace ringside {

int export_job(const ExportOptions& options) {
  const Attempts attempts =
      build_attempts(read_recording(options.recording, {.with_history = true}));
  const Verdict verdict = choose_verdict(attempts, options.attempt);
  for (const std::string& note : verdict.diagnosis.notes) tell_user("note: " + note);

  std::ofstream file;
  if (options.output != "-") file.open(options.output);
  std::ostream& out = options.output != "-" ? file : std::cout;
  const Job* job = verdict.job;
  if (out && job != nullptr) write_proxytrace(*job, out);
  if (!out.flush()) throw_errno("cannot write " + options.output);

  const auto has_transfers = [](const Rank& rank) { return !rank.transfers.empty(); };
  if (job == nullptr || std::none_of(job->ranks.begin(), job->ranks.end(), has_transfers)) {
    tell_user("the recording has no proxy operations; only traffic over a network makes them");
  }
  return 0;
}

}  // namespace ringside
