#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "agent/rings/recovery.h"
#include "agent/snapshot/snapshot.h"
#include "agent/stalls/stacks.h"
#include "base/heap.h"
#include "base/temporary_path.h"
#include "cli/commands.h"
#include "cli/verdicts/imported.h"
#include "cli/verdicts/inputs.h"
#include "cli/verdicts/stack_request.h"
#include "cli/verdicts/verdict.h"
#include "report/featured_ranks.h"
#include "report/json.h"
#include "report/text.h"

namespace ringside {
namespace {

// An agent that sees no stall coming looks at the board twice a second.
constexpr Nanoseconds kLongestWaitForAgents = 2500 * kMillisecond;

// A mismatch may be older than the calls in the model, but a trace has them all.
bool history_would_help(const Attempts& attempts, const Verdict& verdict) {
  const auto is_vague = [](const Finding& finding) {
    return finding.kind == FindingKind::kMismatch && finding.call && finding.call->sequence == 0;
  };
  const auto is_traced = [](const Folder& folder) { return folder.log.agent.trace != 0; };
  return std::ranges::any_of(verdict.diagnosis.findings, is_vague) &&
         std::ranges::any_of(attempts.folders, is_traced);
}

// The job must be running. Returns false if there are no stacks to ask for.
bool ask_agents_for_stacks(const Path& recording, const Verdict& verdict) {
  const Request request = request_for_stacks(verdict);
  const Board board(recording);
  if (request.urgent.empty() || !board.post(request)) return false;
  await_stacks(*verdict.job, request, kLongestWaitForAgents);
  board.withdraw(request);
  board.tidy();
  return true;
}

// Takes the stacks of ranks on this machine that have no living agent. The keys are Process::id.
std::map<std::uint64_t, Stacks> take_missing_stacks(const Verdict& verdict) {
  std::map<std::uint64_t, Stacks> stacks;
  for (const Finding& finding : verdict.diagnosis.findings) {
    for (const RankIndex index : featured_ranks(*verdict.job, finding)) {
      const Rank& rank = verdict.job->ranks[index];
      if (finding.stalled_for != 0 && rank.process->running_here &&
          !has_stacks_for(rank, finding) && !stacks.contains(rank.process->id)) {
        stacks[rank.process->id] = take_stacks(rank.process->pid);
      }
    }
  }
  return stacks;
}

void add_stacks(const std::map<std::uint64_t, Stacks>& stacks, Recording& recording) {
  for (Folder& folder : recording.folders) {
    for (auto& [id, log] : folder.log.processes) {
      if (stacks.contains(id)) store_stacks(stacks.at(id), 0, log.status.observed, log);
    }
  }
}

Recording read_all(const std::vector<Path>& recordings, const ReadOptions& options) {
  Recording all;
  for (const Path& path : recordings) {
    Recording recording = read_with_rings(path, options);
    std::ranges::move(recording.folders, std::back_inserter(all.folders));
    all.running_here.merge(recording.running_here);
  }
  return all;
}

// Fills `attempts`, which the verdict points into.
Verdict judge_recordings(const std::vector<Path>& recordings, int attempt, Attempts& attempts) {
  ReadOptions read_options;
  std::map<std::uint64_t, Stacks> stacks;
  const auto read = [&] {
    Recording recording = read_all(recordings, read_options);
    add_stacks(stacks, recording);
    attempts = build_attempts(std::move(recording));
    return choose_verdict(attempts,
                          attempts.jobs.empty() && !attempts.snapshots.empty() ? 0 : attempt);
  };
  for (const Path& recording : recordings) recover_rings(recording);
  Verdict verdict = read();
  read_options.with_history = history_would_help(attempts, verdict);
  const auto is_running = [&] { return verdict.job != nullptr && verdict.job->running; };
  if ((is_running() && ask_agents_for_stacks(recordings[0], verdict)) ||
      read_options.with_history) {
    verdict = read();
  }
  if (is_running()) stacks = take_missing_stacks(verdict);
  if (!stacks.empty()) verdict = read();
  if (const auto earlier = Board(recordings[0]).kept_verdicts();
      earlier && verdict.diagnosis.findings.empty()) {
    verdict.diagnosis.notes.push_back("what was reported earlier is in " + earlier->string());
  }
  return verdict;
}

int explain_inputs(Inputs inputs, const WhyOptions& options) {
  // Freeing a large job would take a tenth of the time.
  static Attempts& attempts = *new Attempts();
  static importer::Imported& imported = *new importer::Imported();
  Verdict verdict;
  if (!inputs.recordings.empty()) {
    verdict = judge_recordings(inputs.recordings, options.attempt, attempts);
  }
  if (verdict.job == nullptr && !(inputs.files.empty() && attempts.snapshots.empty())) {
    if (options.attempt > 1) throw std::runtime_error("only a recorded job has attempts");
    for (const Folder& folder : attempts.folders) {
      for (const std::string& name : list_directory(folder.path)) {
        if (name.starts_with(kRasReportPrefix) || name.starts_with(kDumpPrefix)) {
          inputs.files.push_back(folder.path / name);
        }
      }
    }
    const std::vector<std::string> problems = std::move(verdict.diagnosis.notes);
    imported = importer::import_job(inputs.files, std::move(attempts.snapshots));
    imported.notes.insert(imported.notes.begin(), problems.begin(), problems.end());
    verdict = make_imported_verdict(imported);
  } else if (!inputs.files.empty()) {
    verdict.diagnosis.notes.push_back(
        "the recording says more than the other files, which were not read");
  }

  const std::vector<OtherProcess> processes =
      options.all ? attempts.process_trees() : std::vector<OtherProcess>();
  const std::string text =
      options.json
          ? verdict_as_json(verdict, options.all ? &processes : nullptr)
          : verdict_as_text(verdict) + (options.all ? details_as_text(verdict, processes) : "");
  write_stdout(text);
  if (verdict.cannot_tell()) return kExitError;
  return verdict.diagnosis.findings.empty() ? kExitNoFinding : kExitFindings;
}

}  // namespace

int explain_job(const WhyOptions& options) {
  prepare_heap_for_one_large_task();
  if (options.pid == 0) return explain_inputs(find_inputs(options.paths), options);
  const TemporaryPath recording;
  take_snapshot(options.pid, recording.path());
  return explain_inputs({{recording.path()}, {}}, options);
}

}  // namespace ringside
