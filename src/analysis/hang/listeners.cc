#include "analysis/hang/listeners.h"

#include <algorithm>

namespace ringside {
namespace {

bool has_stacks(const Process& process, const RankState& rank_state) {
  return process.snapshot.taken >= rank_state.last_movement;
}

bool computes_beside(const Operation& call) {
  return std::ranges::any_of(call.member->process->threads, [&](const ThreadRecord& thread) {
    return thread.computes != 0 && thread.own_id != call.thread;
  });
}

bool is_main_thread_free(const Process& process) {
  return std::ranges::any_of(process.threads, [&](const ThreadRecord& thread) {
    return thread.own_id == process.pid && thread.awaits_thread == 0;
  });
}

}  // namespace

bool is_listener(const Wait& wait, const std::vector<Wait>& candidates, Nanoseconds cutoff,
                 RankState& rank_state) {
  const Operation& call = *wait.call;
  const Process& process = *call.member->process;
  const auto is_later_beside = [&](const Wait& other) {
    return other.call->thread != call.thread && other.call->called > call.started;
  };
  if (wait.is_point_to_point() && wait.peer < 0 &&
      std::any_of(candidates.rbegin(), candidates.rend(), is_later_beside)) {
    return true;
  }
  if (!wait.is_message() || !wait.is_for_data() || call.evidence == Evidence::kPolling ||
      call.thread == 0 || call.thread == process.pid) {
    return false;
  }
  const auto of_main = std::find_if(candidates.rbegin(), candidates.rend(), [&](const Wait& other) {
    return other.call->thread == process.pid;
  });
  // A main thread that only polls for a signal to stop leaves the work to the others.
  const bool has_main_gone_on =
      of_main != candidates.rend() && is_later_beside(*of_main) && !of_main->polls_any_rank();
  if (has_main_gone_on && !of_main->call->has_finished_before(cutoff) &&
      of_main->call->progress_before(cutoff) == State::kRunning) {
    return true;
  }
  rank_state.may_listen = true;
  return has_stacks(process, rank_state) &&
         (computes_beside(call) || (has_main_gone_on && is_main_thread_free(process)));
}

bool is_polled_beside_work(const Wait& wait, RankState& rank_state) {
  if (wait.call->evidence != Evidence::kPolling) return false;
  const bool is_known = has_stacks(*wait.call->member->process, rank_state);
  const bool is_beside_work = is_known && computes_beside(*wait.call);
  if (!is_known || is_beside_work) rank_state.may_listen = true;
  return is_beside_work;
}

}  // namespace ringside
