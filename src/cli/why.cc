#include <algorithm>

#include "agent/stack_request.h"
#include "agent/stacks/stacks.h"
#include "cli/commands.h"
#include "output/json.h"
#include "output/text.h"
#include "support/heap.h"

namespace ringside {
namespace {

// An agent that sees no stall coming looks at the board twice a second.
constexpr Nanoseconds kLongestWaitForStacks = 2500 * kMillisecond;

// A trace has the calls that a mismatch is too old for.
bool history_would_help(const Verdict& verdict) {
  const auto is_vague = [](const Finding& finding) {
    return finding.kind == FindingKind::kMismatch && finding.call && finding.call->position == 0;
  };
  const auto is_traced = [](const Folder& folder) { return folder.log.agent.trace != 0; };
  const std::vector<Finding>& findings = verdict.diagnosis.findings;
  const std::vector<Folder>& folders = verdict.attempts->folders;
  return std::any_of(findings.begin(), findings.end(), is_vague) &&
         std::any_of(folders.begin(), folders.end(), is_traced);
}

// Of a running job. Returns false if there are none to ask for.
bool ask_agents_for_stacks(const Path& recording, const Verdict& verdict) {
  const Request request = request_for_stacks(verdict);
  const Board board(recording);
  if (request.urgent.empty() || !board.post(request)) return false;
  await_stacks(*verdict.job, request, kLongestWaitForStacks);
  board.withdraw(request);
  board.tidy();
  return true;
}

// For ranks on this machine that have no agent, or none any more.
void take_missing_stacks(const Verdict& verdict, Attempts& attempts) {
  Job& job = attempts.jobs[verdict.attempt_number() - 1];
  for (const Finding& finding : verdict.diagnosis.findings) {
    for (const RankIndex index : featured_ranks(job, finding)) {
      const Rank& rank = job.ranks[index];
      if (finding.stalled_for == 0 || !rank.process->running_here ||
          has_stacks_for(rank, finding)) {
        continue;
      }
      const auto process =
          std::find_if(job.processes.begin(), job.processes.end(),
                       [&](const auto& other) { return other.get() == rank.process; });
      ProcessLog& log = (*process)->log;
      store_stacks(take_stacks(log.identity.pid), 0, log.status.observed, log);
    }
  }
}

}  // namespace

int explain_job(const WhyOptions& options) {
  prepare_heap_for_one_large_task();
  // Freeing a large job would take a tenth of the time.
  static Attempts& attempts = *new Attempts();
  const auto read = [&](const ReadOptions& read_options) {
    attempts = build_attempts(read_recording(options.recording, read_options));
    return choose_verdict(attempts, options.attempt);
  };
  Verdict verdict = read({});
  const ReadOptions read_options{.with_history = history_would_help(verdict)};
  const auto is_running = [&] { return verdict.job != nullptr && verdict.job->running; };
  if ((is_running() && ask_agents_for_stacks(options.recording, verdict)) ||
      read_options.with_history) {
    verdict = read(read_options);
  }
  if (is_running()) take_missing_stacks(verdict, attempts);
  // Those stacks may show an idle server.
  if (is_running() && !verdict.diagnosis.possible_servers.empty()) {
    verdict = choose_verdict(attempts, options.attempt);
  }

  if (const auto earlier = Board(options.recording).kept_verdicts();
      earlier && verdict.diagnosis.findings.empty()) {
    verdict.diagnosis.notes.push_back("what was reported earlier is in " + earlier->string());
  }

  const std::string text =
      options.json ? verdict_as_json(verdict, options.all)
                   : verdict_as_text(verdict) + (options.all ? processes_as_text(verdict) : "");
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
  if (verdict.cannot_tell()) return kExitError;
  return verdict.diagnosis.findings.empty() ? kExitNoFinding : kExitFindings;
}

}  // namespace ringside
