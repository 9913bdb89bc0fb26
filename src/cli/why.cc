#include <algorithm>
#include <map>

#include "agent/rings/recovery.h"
#include "agent/stalls/stacks.h"
#include "base/heap.h"
#include "cli/commands.h"
#include "cli/verdicts/stack_request.h"
#include "cli/verdicts/verdict.h"
#include "report/featured_ranks.h"
#include "report/json.h"
#include "report/text.h"

namespace ringside {
namespace {

// An agent that sees no stall coming looks at the board twice a second.
constexpr Nanoseconds kLongestWaitForStacks = 2500 * kMillisecond;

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
  await_stacks(*verdict.job, request, kLongestWaitForStacks);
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

}  // namespace

int explain_job(const WhyOptions& options) {
  prepare_heap_for_one_large_task();
  // Freeing a large job would take a tenth of the time.
  static Attempts& attempts = *new Attempts();
  ReadOptions read_options;
  std::map<std::uint64_t, Stacks> stacks;
  const auto read = [&] {
    Recording recording = read_with_rings(options.recording, read_options);
    add_stacks(stacks, recording);
    attempts = build_attempts(std::move(recording));
    return choose_verdict(attempts, options.attempt);
  };
  recover_rings(options.recording);
  Verdict verdict = read();
  read_options.with_history = history_would_help(attempts, verdict);
  const auto is_running = [&] { return verdict.job != nullptr && verdict.job->running; };
  if ((is_running() && ask_agents_for_stacks(options.recording, verdict)) ||
      read_options.with_history) {
    verdict = read();
  }
  if (is_running()) stacks = take_missing_stacks(verdict);
  if (!stacks.empty()) verdict = read();
  if (const auto earlier = Board(options.recording).kept_verdicts();
      earlier && verdict.diagnosis.findings.empty()) {
    verdict.diagnosis.notes.push_back("what was reported earlier is in " + earlier->string());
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

}  // namespace ringside
