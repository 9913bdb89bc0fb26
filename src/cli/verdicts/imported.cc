#include "cli/verdicts/imported.h"

#include "analysis/diagnose.h"
#include "analysis/phrases.h"
#include "base/text.h"
#include "model/stacks.h"

namespace ringside {

namespace {

// Without a culprit, the stacks are what the user has to go by. The odd ones come first.
void note_places(const Job& job, std::vector<std::string>& notes) {
  constexpr std::size_t kMostPlaces = 4;
  std::vector<RankIndex> ranks;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    if (!describe_place(job.ranks[rank]).empty()) ranks.push_back(rank);
  }
  const std::vector<std::vector<RankIndex>> groups = group_by_stack(job, ranks, 0);
  for (const auto& group : std::span(groups).first(std::min(groups.size(), kMostPlaces))) {
    notes.push_back(list_ranks(job, group) + inflect(group, " was", " were") + " at " +
                    describe_place(job.ranks[group[0]]));
  }
}

}  // namespace

Verdict make_imported_verdict(const importer::Imported& imported) {
  Verdict verdict;
  Diagnosis& diagnosis = verdict.diagnosis;
  if (!imported.jobs.empty()) {
    verdict = {&imported.jobs.front(), 1, 1, diagnose(imported.jobs.front())};
    if (imported.is_profile && diagnosis.findings.empty()) diagnose_speed(*verdict.job, diagnosis);
  }
  diagnosis.notes.insert(diagnosis.notes.end(), imported.notes.begin(), imported.notes.end());
  if (diagnosis.findings.empty()) {
    verdict.missing_data = imported.doubt;
    if (imported.doubt.empty() && verdict.job != nullptr && !verdict.job->missing_ranks.empty()) {
      verdict.missing_data = "there is no data of " + describe_ranks(verdict.job->missing_ranks);
      std::erase(diagnosis.notes, verdict.missing_data);
    }
  }
  const Finding* first = diagnosis.findings.empty() ? nullptr : diagnosis.findings.data();
  if (first != nullptr ? !first->culprit_numbers(*verdict.job).empty() : !verdict.cannot_tell()) {
    return verdict;
  }
  if (verdict.job != nullptr) note_places(*verdict.job, diagnosis.notes);
  if (!imported.hint.empty()) diagnosis.notes.push_back(imported.hint);
  const bool has_setting =
      !imported.setting.empty() && (first == nullptr || first->kind == FindingKind::kUnexplained);
  diagnosis.notes.push_back(
      "to settle it next time, " +
      (has_setting ? imported.setting
                   : "start the job with `ringside run`, which keeps every rank's calls"));
  return verdict;
}

}  // namespace ringside
