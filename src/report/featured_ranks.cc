#include <algorithm>

#include "report/featured_ranks.h"

namespace ringside {

namespace {

std::vector<const StackFrame*> frames_of(const Process& process, std::int32_t thread,
                                         Language language) {
  std::vector<const StackFrame*> frames;
  for (const StackFrame& frame : process.frames) {
    const bool is_ours = Path(frame.module).filename().string().starts_with("libringside-");
    if (frame.thread == thread && frame.language == language && !is_ours) frames.push_back(&frame);
  }
  return frames;
}

std::vector<const StackFrame*> without_start_up(std::vector<const StackFrame*> frames) {
  const auto is_start_up = [](const StackFrame* frame) {
    return frame->function == "_start" ||
           Path(frame->module).filename().string().starts_with("libc.so");
  };
  const auto main = std::ranges::find(frames, "main", &StackFrame::function);
  if (main != frames.end()) frames.erase(main + 1, frames.end());
  while (frames.size() > 1 && is_start_up(frames.back())) frames.pop_back();
  return frames;
}

}  // namespace

std::vector<RankIndex> featured_ranks(const Job& job, const Finding& finding) {
  std::vector<RankIndex> ranks = finding.culprits.empty() ? finding.suspects : finding.culprits;
  ranks.resize(std::min(ranks.size(), finding.culprits.empty() ? 1 : kMostFeaturedCulprits));
  // A culprit that has ended has no stack, but a waiting rank's shows where the program stopped.
  const auto is_gone = [&](RankIndex rank) {
    return job.ranks[rank].process->ended != 0 && !has_stacks_for(job.ranks[rank], finding);
  };
  if (std::ranges::all_of(ranks, is_gone)) {
    const auto waiter = std::ranges::find_if_not(finding.waiting, is_gone);
    if (waiter != finding.waiting.end()) ranks.push_back(*waiter);
  }
  return ranks;
}

bool has_stacks_for(const Rank& rank, const Finding& finding) {
  const Nanoseconds taken = rank.process->snapshot.taken;
  return finding.stalled_since != 0 && taken >= finding.stalled_since;
}

std::vector<const StackFrame*> representative_stack(const Rank& rank) {
  const Process& process = *rank.process;
  const auto own_call = std::find_if(rank.operations.rbegin(), rank.operations.rend(),
                                     [](const Operation& call) { return !call.replay; });
  const std::array threads = {own_call != rank.operations.rend() ? own_call->thread : process.pid,
                              process.pid};
  for (const std::int32_t thread : threads) {
    std::vector<const StackFrame*> frames = frames_of(process, thread, Language::kPython);
    if (frames.empty()) continue;
    const std::vector<const StackFrame*> native = frames_of(process, thread, Language::kNative);
    if (!native.empty() && !native[0]->function.empty()) frames.insert(frames.begin(), native[0]);
    return frames;
  }
  for (const std::int32_t thread : threads) {
    std::vector<const StackFrame*> frames = frames_of(process, thread, Language::kNative);
    if (!frames.empty()) return without_start_up(std::move(frames));
  }
  return {};
}

}  // namespace ringside
