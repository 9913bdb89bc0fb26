#include <fmt/format.h>

#include "agent/rings/recovery.h"
#include "analysis/diagnose.h"
#include "analysis/slow/differences.h"
#include "cli/verdicts/verdict.h"
#include "interpret/missing_data.h"
#include "interpret/profile/selection.h"

namespace ringside {

namespace {

Verdict with_speed(const Attempts& attempts, Verdict verdict) {
  std::vector<Finding>& findings = verdict.diagnosis.findings;
  if (verdict.job == nullptr || !findings.empty()) return verdict;
  diagnose_speed(*verdict.job, verdict.diagnosis);
  if (!findings.empty()) find_differences(select_job(attempts, *verdict.job), verdict.diagnosis);
  return verdict;
}

}  // namespace

Attempts recover_and_read(const Path& recording, const ReadOptions& options) {
  recover_rings(recording);
  return build_attempts(read_with_rings(recording, options));
}

Verdict make_verdict(const Attempts& attempts, const Job* job) {
  Verdict verdict{job, 0, static_cast<int>(attempts.jobs.size())};
  if (job != nullptr) {
    verdict.attempt = static_cast<int>(job - attempts.jobs.data()) + 1;
    verdict.diagnosis = diagnose(*job);
  }
  std::vector<std::string>& notes = verdict.diagnosis.notes;
  const std::vector<std::string> problems = list_folder_problems(attempts);
  notes.insert(notes.begin(), problems.begin(), problems.end());
  if (!verdict.diagnosis.findings.empty()) return verdict;
  std::string& missing = verdict.missing_data = describe_missing_files(attempts, job);
  if (missing.empty() && job != nullptr) missing = describe_missing_ranks(*job);
  if (missing.empty()) missing = verdict.diagnosis.possible_unseen_hang;
  return verdict;
}

Verdict make_full_verdict(const Attempts& attempts, const Job* job) {
  return with_speed(attempts, make_verdict(attempts, job));
}

Verdict choose_verdict(const Attempts& attempts, int attempt_number) {
  const std::vector<Job>& jobs = attempts.jobs;
  if (attempt_number > std::ssize(jobs)) {
    throw std::runtime_error(fmt::format("there is no attempt {}: the recording has {}{}",
                                         attempt_number, jobs.size(),
                                         jobs.empty() ? " in which ranks communicated" : ""));
  }
  if (attempt_number > 0) return make_full_verdict(attempts, &jobs[attempt_number - 1]);
  Verdict latest = make_verdict(attempts, jobs.empty() ? nullptr : &jobs.back());
  for (std::size_t index = jobs.size(); index-- > 1 && latest.diagnosis.findings.empty();) {
    Verdict earlier = make_verdict(attempts, &jobs[index - 1]);
    if (!earlier.diagnosis.findings.empty()) return earlier;
  }
  return with_speed(attempts, std::move(latest));
}

}  // namespace ringside
