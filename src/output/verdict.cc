#include "output/verdict.h"

#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/diagnose.h"
#include "diagnosis/slow/differences.h"
#include "output/missing_data.h"

namespace ringside {
namespace {

void note_folder_problems(const Attempts& attempts, std::vector<std::string>& notes) {
  constexpr std::size_t kMostNotes = 8;
  std::vector<std::string> problems;
  for (const Folder& folder : attempts.folders) {
    problems.insert(problems.end(), folder.problems.begin(), folder.problems.end());
    const AgentRecord& agent = folder.log.agent;
    if (agent.failed_writes > 0) {
      problems.push_back(fmt::format("{} writes to the recording failed on {}{}",
                                     agent.failed_writes, agent.host,
                                     agent.trace != 0 ? ", so its trace may have gaps" : ""));
    }
    if (agent.processes_dropped > 0) {
      problems.push_back(
          fmt::format("the agent on {} has dropped the data of the {} processes that ended first",
                      agent.host, agent.processes_dropped));
    }
    if (agent.processes_unread > 0) {
      problems.push_back(fmt::format("the agent on {} could not read the rings of {} processes",
                                     agent.host, agent.processes_unread));
    }
  }
  if (problems.size() > kMostNotes) {
    const std::size_t more = problems.size() - kMostNotes;
    problems.resize(kMostNotes);
    problems.push_back(fmt::format("{} more problems with the recording's files", more));
  }
  notes.insert(notes.begin(), problems.begin(), problems.end());
}

std::vector<const FrameRecord*> frames_of(const ProcessLog& log, std::int32_t thread,
                                          Language language) {
  std::vector<const FrameRecord*> frames;
  for (const FrameRecord& frame : log.frames) {
    const bool is_ours = Path(frame.module).filename().string().starts_with("libringside-");
    if (frame.thread == thread && frame.language == language && !is_ours) frames.push_back(&frame);
  }
  return frames;
}

std::vector<const FrameRecord*> without_start_up(std::vector<const FrameRecord*> frames) {
  const auto is_start_up = [](const FrameRecord* frame) {
    return frame->function == "_start" ||
           Path(frame->module).filename().string().starts_with("libc.so");
  };
  const auto main = std::find_if(frames.begin(), frames.end(), [](const FrameRecord* frame) {
    return frame->function == "main";
  });
  if (main != frames.end()) frames.erase(main + 1, frames.end());
  while (frames.size() > 1 && is_start_up(frames.back())) frames.pop_back();
  return frames;
}

}  // namespace

Verdict make_verdict(const Attempts& attempts, const Job* job) {
  Verdict verdict{&attempts, job, job != nullptr ? diagnose(*job) : Diagnosis()};
  note_folder_problems(attempts, verdict.diagnosis.notes);
  if (verdict.diagnosis.findings.empty()) {
    verdict.missing_data = describe_missing_data(attempts, job);
    if (verdict.missing_data.empty()) verdict.missing_data = verdict.diagnosis.possible_unseen_hang;
  }
  return verdict;
}

Verdict with_speed(Verdict verdict) {
  if (verdict.job == nullptr || !verdict.diagnosis.findings.empty()) return verdict;
  diagnose_speed(*verdict.job, verdict.diagnosis);
  find_differences(*verdict.attempts, *verdict.job, verdict.diagnosis);
  return verdict;
}

Verdict choose_verdict(const Attempts& attempts, int attempt_number) {
  const std::vector<Job>& jobs = attempts.jobs;
  if (attempt_number > static_cast<int>(jobs.size())) {
    throw std::runtime_error(fmt::format("there is no attempt {}: the recording has {}{}",
                                         attempt_number, jobs.size(),
                                         jobs.empty() ? " in which ranks communicated" : ""));
  }
  if (attempt_number > 0) return with_speed(make_verdict(attempts, &jobs[attempt_number - 1]));
  Verdict latest = make_verdict(attempts, jobs.empty() ? nullptr : &jobs.back());
  for (std::size_t index = jobs.size(); index-- > 1 && latest.diagnosis.findings.empty();) {
    Verdict earlier = make_verdict(attempts, &jobs[index - 1]);
    if (!earlier.diagnosis.findings.empty()) return earlier;
  }
  return with_speed(std::move(latest));
}

std::vector<RankIndex> featured_ranks(const Job& job, const Finding& finding) {
  std::vector<RankIndex> ranks = finding.culprits.empty() ? finding.suspects : finding.culprits;
  ranks.resize(std::min(ranks.size(), finding.culprits.empty() ? 1 : kMostFeaturedCulprits));
  // A culprit that is gone has no stack, but a waiting rank's shows where in the program it was
  // missed.
  const auto is_gone = [&](RankIndex rank) {
    const Nanoseconds ended = job.ranks[rank].process->log.status.ended;
    return ended != 0 && !has_stacks_for(job.ranks[rank], finding);
  };
  if (std::all_of(ranks.begin(), ranks.end(), is_gone)) {
    const auto waiter = std::find_if_not(finding.waiting.begin(), finding.waiting.end(), is_gone);
    if (waiter != finding.waiting.end()) ranks.push_back(*waiter);
  }
  return ranks;
}

bool has_stacks_for(const Rank& rank, const Finding& finding) {
  const Nanoseconds taken = rank.process->log.snapshot.taken;
  return finding.stalled_since != 0 && taken >= finding.stalled_since;
}

std::vector<const FrameRecord*> telling_frames(const Rank& rank) {
  const ProcessLog& log = rank.process->log;
  const auto own_call = std::find_if(rank.calls.rbegin(), rank.calls.rend(),
                                     [](const Call& call) { return call.record->replay == 0; });
  const std::array threads = {
      own_call != rank.calls.rend() ? own_call->record->thread : log.identity.pid,
      log.identity.pid};
  for (const std::int32_t thread : threads) {
    std::vector<const FrameRecord*> frames = frames_of(log, thread, Language::kPython);
    if (frames.empty()) continue;
    const std::vector<const FrameRecord*> native = frames_of(log, thread, Language::kNative);
    if (!native.empty() && !native[0]->function.empty()) frames.insert(frames.begin(), native[0]);
    return frames;
  }
  for (const std::int32_t thread : threads) {
    std::vector<const FrameRecord*> frames = frames_of(log, thread, Language::kNative);
    if (!frames.empty()) return without_start_up(std::move(frames));
  }
  return {};
}

}  // namespace ringside
