#include "agent/stalls/stall_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "agent/threads.h"
#include "base/text.h"
#include "inspect/stacks/thread_capture.h"

namespace ringside {
namespace {

// The board is on a shared file system, so it is read often only when a stall is near.
constexpr Nanoseconds kRelaxedPeriod = 500 * kMillisecond;
constexpr Nanoseconds kAlertPeriod = 50 * kMillisecond;
constexpr Nanoseconds kAlertBefore = 2 * kSecond;
constexpr Nanoseconds kAlertAfter = 10 * kSecond;
constexpr Nanoseconds kRequestLifetime = 10 * kSecond;
constexpr Nanoseconds kGraceBeforeSigkill = 5 * kSecond;

bool contains(const std::vector<std::uint64_t>& ids, std::uint64_t id) {
  return std::ranges::find(ids, id) != ids.end();
}

bool concerns(const Request& request, const LocalProcess& process) {
  const auto is_named = [&](std::uint64_t id) { return contains(request.communicators, id); };
  return contains(request.urgent, process.id) ||
         std::ranges::any_of(process.communicators, is_named);
}

// Our own kill does not count, since no further verdict follows it.
bool has_ended_badly(const AgentLog& log) {
  const auto has_failed = [](const auto& entry) { return entry.second.status.wait_status > 0; };
  return log.agent.killed == 0 &&
         (log.agent.signalled != 0 || std::ranges::any_of(log.processes, has_failed));
}

}  // namespace

StallWatch::StallWatch(const RunSettings& settings, const Path& folder, Collector& collector,
                       Saver& saver, Exporter& exporter,
                       const VerdictGiver::Factory& make_verdict_giver)
    : settings_(settings),
      name_(folder.filename()),
      collector_(collector),
      saver_(saver),
      board_(settings.recording),
      verdicts_(make_verdict_giver({settings, folder, collector, exporter,
                                    [this](const Request& request) { send(request); }})),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void StallWatch::run(const std::stop_token& stop) {
  // What is on the board already was meant for an earlier attempt.
  board_.new_requests(seen_requests_);
  std::string last_error;
  while (!stop.stop_requested()) {
    Nanoseconds delay = kRelaxedPeriod;
    try {
      delay = look();
      // The lease holder must renew its lease, and a kill or request needs prompt attention.
      if (!lease_.is_held() && kill_began_ == 0 && unanswered_.empty()) {
        delay = std::max(delay, collector_.cadence().shortest_look_at_board);
      }
    } catch (const std::exception& error) {
      if (std::exchange(last_error, error.what()) != error.what()) {
        tell_user("cannot check for a stall: " + last_error);
      }
      next_check_ = monotonic_now() + settings_.stall_after;
    }
    std::unique_lock lock(sending_);
    sent_.wait_for(lock, stop, std::chrono::nanoseconds(delay),
                   [&] { return !sent_here_.empty(); });
  }
}

void StallWatch::send(const Request& request) {
  const bool posted = board_.post(request);
  const std::lock_guard lock(sending_);
  if (posted && request.kind == Request::Kind::kStacks) {
    posted_.emplace_back(monotonic_now(), request);
  }
  // This agent hears of it at once, and even if the board cannot be written.
  sent_here_.push_back(request);
  sent_.notify_all();
}

Nanoseconds StallWatch::look() {
  const std::lock_guard looking(looking_);
  const Nanoseconds now = monotonic_now();
  const Nanoseconds awake_since = collector_.awake_since();
  std::vector<LocalProcess> processes = collector_.processes();
  const LocalProcess* quietest = nullptr;
  for (LocalProcess& process : processes) {
    if (process.stopped) last_stopped_[process.id] = now;
    process.last_movement =
        std::max({process.last_movement, awake_since, last_stopped_[process.id]});
    if (!process.active || process.communicators.empty()) continue;
    if (quietest == nullptr || process.last_movement < quietest->last_movement) quietest = &process;
  }
  join_jobs(processes);
  ask_for_stacks_early(processes);
  answer(processes);
  look_for_servers(processes);
  look_for_stillness(processes);
  diagnose_if_quiet(quietest);

  const Nanoseconds overdue =
      quietest != nullptr ? now - quietest->last_movement - settings_.stall_after : -kNever;
  if (kill_began_ != 0 || checking_.valid() || !unanswered_.empty() ||
      (overdue > -kAlertBefore && overdue < kAlertAfter)) {
    return kAlertPeriod;
  }
  return overdue > 0 ? kRelaxedPeriod / 2 : kRelaxedPeriod;
}

void StallWatch::join_jobs(const std::vector<LocalProcess>& processes) {
  std::set<std::uint64_t> known;
  for (const LocalProcess& process : processes) {
    known.insert(process.communicators.begin(), process.communicators.end());
    if (!process.communicators.empty() && joined_.insert(process.communicators[0]).second) {
      board_.join(process.communicators[0], name_);
    }
  }
  // The collector drops processes that ended long ago.
  std::erase_if(joined_, [&](std::uint64_t job) {
    if (!known.contains(job)) board_.leave(job, name_);
    return !known.contains(job);
  });
}

void StallWatch::ask_for_stacks_early(const std::vector<LocalProcess>& processes) {
  for (const LocalProcess& process : processes) {
    const Nanoseconds quiet = monotonic_now() - process.last_movement;
    if (process.unfinished_call == 0 || process.stacks_taken > process.last_movement ||
        quiet < kEarlyStacksAfter || quiet / kUnusualFactor < process.usual_wait ||
        quiet > settings_.stall_after - kAlertBefore / 2) {
      continue;
    }
    if (std::exchange(last_early_request_, process.unfinished_call) != process.unfinished_call) {
      send({Request::Kind::kStacks, process.unfinished_call, process.communicators, {}});
    }
    return;
  }
}

// A server with frequent requests never stalls, and would pass for a straggler. Stacks cost the job
// a little, so they are taken less and less often.
void StallWatch::look_for_servers(const std::vector<LocalProcess>& processes) {
  constexpr int kBackOff = 8;
  const Nanoseconds now = monotonic_now();
  for (const LocalProcess& process : processes) {
    if (process.sending_thread == 0 || process.pid == 0) continue;
    if (!unanswered_.empty() || is_busy(taking_stacks_)) return;
    auto& [next, pause] = server_looks_[process.id];
    if (now < next || (!where_blocked(process.pid, process.sending_thread) &&
                       !where_blocked(process.pid, process.pid))) {
      continue;
    }
    pause = std::max(kSecond, pause * kBackOff);
    next = now + pause;
    taking_stacks_ = std::async(std::launch::async, [this, id = process.id, pid = process.pid] {
      collector_.note_if_server(id, take_stacks(pid));
    });
  }
}

// Stacks are taken only while the whole node is idle: once early on, and again a --stall-after
// later.
void StallWatch::look_for_stillness(const std::vector<LocalProcess>& processes) {
  constexpr int kLongestBackOff = 8;
  const Nanoseconds now = monotonic_now();
  const Nanoseconds period = std::max(settings_.stall_after / 4, kShortestStall);
  const auto keeps_job_going = [&](const LocalProcess& process) {
    return process.active && (process.is_in_call || now - process.last_movement < kShortestStall);
  };
  if (kill_began_ != 0 || std::ranges::none_of(processes, &LocalProcess::active) ||
      std::ranges::any_of(processes, keeps_job_going)) {
    activity_.forget();
    return stillness_looks_.clear();
  }
  // Once a rank has gone, the verdict needs new stacks of the rest.
  const auto active = std::ranges::count_if(processes, &LocalProcess::active);
  if (std::exchange(active_at_last_look_, active) != active) stillness_looks_.clear();
  if (!unanswered_.empty() || is_busy(taking_stacks_)) return;

  const auto is_due = [&](const LocalProcess& process) {
    const auto look = stillness_looks_.find(process.id);
    return process.active && process.pid != 0 && look != stillness_looks_.end() &&
           now >= look->second.first;
  };
  // A shorter look at the processes would be mostly noise.
  const Nanoseconds unseen = now - activity_.last_look();
  if (unseen < (std::ranges::any_of(processes, is_due) ? kShortestStall / 2 : period)) return;
  if (activity_.look(collector_.living_processes_after(0))) {
    collector_.update([](AgentLog& log) {
      for (auto& [id, process] : log.processes) process.snapshot.still_since = 0;
    });
    return stillness_looks_.clear();
  }

  std::vector<LocalProcess> due;
  for (const LocalProcess& process : processes) {
    auto& [next, pause] = stillness_looks_[process.id];
    if (!is_due(process)) continue;
    const bool was_still = process.still_since != 0 &&
                           process.stacks_taken - process.still_since < settings_.stall_after;
    pause = pause == 0 || was_still ? settings_.stall_after
                                    : std::min(2 * pause, kLongestBackOff * settings_.stall_after);
    next = now + pause + kAlertPeriod;
    due.push_back(process);
  }
  if (due.empty()) return;
  taking_stacks_ = std::async(std::launch::async, [this, due] {
    Request request{Request::Kind::kStacks, random_id(), {}, {}};
    for (const LocalProcess& process : due) request.urgent.push_back(process.id);
    take_stacks_of(due, request);
    has_new_stacks_ = true;
  });
}

void StallWatch::diagnose_if_quiet(const LocalProcess* quietest) {
  const Nanoseconds now = monotonic_now();
  if (checking_.valid() && !is_busy(checking_)) next_check_ = now + checking_.get();
  if (!checking_.valid() && has_new_stacks_.exchange(false)) next_check_ = 0;
  if (const Nanoseconds time = verdicts_->take_announcement(); time != 0) announced_at_ = time;
  if (quietest != nullptr && announced_at_ != 0 && quietest->last_movement > announced_at_ &&
      kill_began_ == 0) {
    tell_user("the job is moving again");
    announced_at_ = 0;
  }

  const Nanoseconds quiet =
      quietest != nullptr && kill_began_ == 0 ? now - quietest->last_movement : -kNever;
  const Path lease = quietest != nullptr ? board_.lease_path(quietest->communicators[0]) : Path();
  if (quiet < settings_.stall_after) {
    next_check_ = 0;
    if (!checking_.valid()) lease_.release();
    if (quiet > settings_.stall_after - kAlertBefore) lease_.watch(lease);
  } else if (lease_.acquire_or_renew(lease) && !checking_.valid() && now >= next_check_) {
    checking_ = std::async(std::launch::async, [this] { return verdicts_->check_running_job(); });
  }
}

void StallWatch::answer(const std::vector<LocalProcess>& processes) {
  std::vector<Request> requests = board_.new_requests(seen_requests_);
  {
    const std::lock_guard lock(sending_);
    requests.insert(requests.end(), sent_here_.begin(), sent_here_.end());
    sent_here_.clear();
    for (; !posted_.empty() && monotonic_now() - posted_.front().first > kRequestLifetime;
         posted_.pop_front()) {
      board_.withdraw(posted_.front().second);
    }
  }
  for (const Request& request : requests) {
    const auto is_same = [&](const Request& other) {
      return other.id == request.id && other.kind == request.kind;
    };
    const auto is_concerned = [&](const LocalProcess& process) {
      return concerns(request, process);
    };
    if (std::ranges::none_of(unanswered_, is_same) &&
        std::ranges::any_of(processes, is_concerned)) {
      // Repeats the request for stacks that came before the kill, which may have been withdrawn.
      if (request.kind == Request::Kind::kKill) {
        unanswered_.push_back({Request::Kind::kStacks, request.id, request.communicators, {}});
      }
      unanswered_.push_back(request);
    }
  }
  // In order, so that the job is not ended before its stacks are saved.
  if (!unanswered_.empty() && !is_busy(taking_stacks_)) {
    const Request request = std::move(unanswered_.front());
    unanswered_.pop_front();
    if (request.kind == Request::Kind::kKill) {
      end_job();
    } else {
      taking_stacks_ =
          std::async(std::launch::async, &StallWatch::take_stacks_of, this, processes, request);
    }
  }
  if (kill_began_ != 0 && monotonic_now() - kill_began_ > kGraceBeforeSigkill) {
    collector_.signal_job(SIGKILL);
  }
}

void StallWatch::take_stacks_of(const std::vector<LocalProcess>& processes,
                                const Request& request) {
  for (const bool urgent : {true, false}) {
    std::vector<std::future<void>> work;
    for (const LocalProcess& process : processes) {
      const bool needless =
          request.urgent.empty() && (process.stacks_taken > process.last_movement ||
                                     monotonic_now() - process.last_movement < kShortestStall);
      if (!process.alive || !concerns(request, process) ||
          contains(request.urgent, process.id) != urgent || needless ||
          collector_.has_answered(process.id, request.id)) {
        continue;
      }
      work.push_back(std::async(std::launch::async, [&] {
        const Nanoseconds taken = monotonic_now();
        collector_.store(process.id, take_stacks(process.pid), request.id, taken);
      }));
    }
    if (work.empty()) continue;
    work.clear();
    saver_.save_now();
  }
}

void StallWatch::end_job() {
  if (kill_began_ != 0) return;
  kill_began_ = monotonic_now();
  collector_.update([](AgentLog& log) { log.agent.killed = monotonic_now(); });
  collector_.signal_job(SIGTERM);
  collector_.signal_job(SIGCONT);
}

void StallWatch::conclude() {
  const std::lock_guard looking(looking_);
  try {
    if (checking_.valid()) checking_.get();
    join_jobs(collector_.processes());
    bool is_last = false;
    std::vector<std::uint64_t> going_on;
    for (const std::uint64_t job : joined_) {
      if (board_.leave(job, name_)) {
        is_last = true;
      } else {
        going_on.push_back(job);
      }
    }
    Nanoseconds extra_lag = 0;
    bool may_wait = false;
    collector_.inspect([&](const AgentLog& log) {
      extra_lag = extra_lag_of(log.agent);
      // Where agents write seldom, waiting for a sign of life would hold up the job's end.
      may_wait = extra_lag == 0 && has_ended_badly(log);
    });
    for (const std::uint64_t job : going_on) {
      is_last = is_last || board_.rest_has_vanished(job, name_, extra_lag, may_wait);
    }
    const bool has_diagnosed = is_last && verdicts_->check_ended_job();
    if (!std::exchange(has_concluded_, true) && !has_diagnosed) verdicts_->point_to_verdict();
  } catch (const std::exception& error) {
    tell_user(fmt::format("cannot give a verdict: {}", error.what()));
  }
}

void StallWatch::stop() {
  thread_ = {};
  checking_ = {};
  taking_stacks_ = {};
  lease_.release();
  for (const auto& [time, request] : posted_) board_.withdraw(request);
  board_.tidy();
}

}  // namespace ringside
