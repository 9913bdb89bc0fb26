#include "analysis/slow/schedule.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "analysis/slow/device_clock.h"
#include "base/parallel.h"
#include "base/sorting.h"

namespace ringside {
namespace {

// The calls of a group run together, and are noticed in any order.
void begin_groups_together(std::span<Task> tasks) {
  for (auto first = tasks.begin(); first != tasks.end();) {
    const std::uint32_t group = !first->call->on_host ? first->call->group : 0;
    const auto last = std::find_if(first + 1, tasks.end(), [&](const Task& task) {
      return group == 0 || task.call->group != group;
    });
    Span whole = first->span;
    for (auto task = first; task != last; ++task) {
      whole.begin = std::min(whole.begin, task->span.begin);
      whole.submitted = std::max(whole.submitted, task->span.submitted);
      whole.unseen_from = std::min(whole.unseen_from, task->span.unseen_from);
      whole.error = std::max(whole.error, task->span.error);
      whole.start_is_seen = whole.start_is_seen && task->span.start_is_seen;
    }
    for (; first != last; ++first) {
      whole.end = first->span.end;
      first->span = whole;
    }
  }
}

// If only the network shows a call's end, that may be later than the GPU's. But the GPU has
// finished the call once the communicator's next one begins.
void end_before_next_kernel(std::span<Task> tasks) {
  for (std::size_t index = 1; index < tasks.size(); ++index) {
    Task& earlier = tasks[index - 1];
    const Task& next = tasks[index];
    if (!earlier.on_host && earlier.call->evidence != Evidence::kDeviceEvent && !next.on_host &&
        next.span.start_is_seen && next.call->communicator == earlier.call->communicator &&
        next.call->serial > earlier.call->serial && next.span.begin > earlier.span.begin) {
      earlier.span.end = std::min(earlier.span.end, next.span.begin);
    }
  }
}

bool run_together(const Task& first, const Task& later) {
  const Operation& one = *first.call;
  const Operation& other = *later.call;
  if (!first.waits || !later.waits || one.on_host != other.on_host) return false;
  return one.on_host ? one.thread == other.thread && later.span.begin < first.span.end
                     : one.group != 0 && one.group == other.group;
}

void bundle_tasks(std::span<Task> tasks) {
  for (auto first = tasks.begin(); first != tasks.end();) {
    auto last = first + 1;
    Nanoseconds end = first->span.end;
    for (; last != tasks.end() && run_together(*first, *last); ++last) {
      last->bundle = 0;
      end = std::max(end, last->span.end);
    }
    first->bundle = static_cast<std::uint32_t>(last - first);
    for (; first != last; ++first) first->span.end = end;
  }
}

// A hash that is the same for the matching calls of all ranks; 0 if they cannot be told.
std::uint64_t match_key(const Job& job, const Operation& call) {
  if (call.sequence == 0 || call.function == Function::kProbe || is_one_sided(call.function) ||
      !job.communicators[call.communicator].sequences_agree) {
    return 0;
  }
  const std::uint64_t name = hash_pair(call.communicator, call.sequence);
  if (!is_point_to_point(call.function)) return name;
  const int own = call.member->number;
  return call.function == Function::kSend ? hash_pair(hash_pair(name, own), call.peer)
                                          : hash_pair(hash_pair(name, call.peer), own);
}

// Calls `visit(task)` for each of the rank's tasks, in the order of the calls.
template <class Visit>
void for_each_task(const Job& job, RankIndex index, Visit visit) {
  const Rank& rank = job.ranks[index];
  const Process& process = *rank.process;
  for (const Operation& call : rank.operations) {
    // Older operations have unlisted ones between them, so their gaps would be too long.
    if (call.ended == 0 || call.serial < process.listed_from || call.member->is_rendezvous) {
      continue;
    }
    Span span = call.span();
    for (Nanoseconds* time : {&span.submitted, &span.begin, &span.end, &span.unseen_from}) {
      if (*time != kNever) *time = process.without_drift(*time);
    }
    Task task{.call = &call,
              .span = span,
              .gap = {},
              .rank = index,
              .on_host = call.on_host,
              .function = call.function};
    if (call.nonblocking) {
      const Nanoseconds posted = std::min(process.without_drift(call.called), span.begin);
      Task post = task;
      post.span = {posted, posted, posted, true, span.unseen_from};
      post.waits = task.arrives = false;
      visit(post);
    }
    visit(task);
  }
}

// Puts one rank's tasks in the order of time, and finds the gaps between them.
void arrange_tasks(std::span<Task> own) {
  trust_device_clock(own);
  begin_groups_together(own);
  sort_if_needed(own, [](const Task& task) { return task.span.begin; });
  end_before_next_kernel(own);
  bundle_tasks(own);
  Nanoseconds free_since = own.front().span.begin;
  Nanoseconds error_before = 0;
  for (Task& task : own) {
    task.gap = task.span.gap_since(free_since);
    task.gap.unsure = std::exchange(error_before, task.span.error) + task.span.error;
    task.awaited = task.span.begin;
    free_since = std::max(free_since, task.span.end);
  }
}

}  // namespace

Schedule::Schedule(const Job& job) : job_(job) {
  find_tasks();
  order_events();
  find_awaited();
}

std::span<const Task> Schedule::tasks_of(RankIndex rank) const {
  return {tasks_.data() + first_tasks_[rank], tasks_.data() + first_tasks_[rank + 1]};
}

void Schedule::find_tasks() {
  first_tasks_.resize(job_.ranks.size() + 1);
  for_each_in_parallel(job_.ranks.size(), [&](std::size_t rank) {
    for_each_task(job_, static_cast<RankIndex>(rank),
                  [&](const Task&) { ++first_tasks_[rank + 1]; });
  });
  std::partial_sum(first_tasks_.begin(), first_tasks_.end(), first_tasks_.begin());
  tasks_.resize(first_tasks_.back());

  std::vector<std::uint64_t> names(tasks_.size());
  std::vector<Nanoseconds> complete_since(job_.ranks.size());
  for_each_in_parallel(job_.ranks.size(), [&](std::size_t rank) {
    const std::span own(tasks_.data() + first_tasks_[rank], tasks_.data() + first_tasks_[rank + 1]);
    if (own.empty()) return;
    auto next = own.begin();
    for_each_task(job_, static_cast<RankIndex>(rank), [&](const Task& task) { *next++ = task; });
    arrange_tasks(own);
    for (const Task& task : own) names[index_of(task)] = match_key(job_, *task.call);
    if (job_.ranks[rank].process->listed_from > 1) {
      complete_since[rank] = own.front().span.begin;
    }
  });
  for (const Nanoseconds time : complete_since) complete_since_ = std::max(complete_since_, time);

  std::unordered_map<std::uint64_t, std::uint32_t> numbers(tasks_.size() / 2);
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] != 0) {
      tasks_[index].match = numbers.try_emplace(names[index], numbers.size()).first->second;
    }
  }
  match_count_ = numbers.size();
}

// A task waits for the ranks that arrived before its end. Clocks are a little off, so a task that
// ended just before the last arrival, after a far longer wait, has waited for that rank too.
void Schedule::order_events() {
  constexpr int kWaitPerError = 10;
  std::vector<Nanoseconds> last_arrival(match_count_);
  for (const Task& task : tasks_) {
    if (task.match == Task::kNoMatch || !task.arrives) continue;
    last_arrival[task.match] = std::max(last_arrival[task.match], task.span.begin);
  }
  std::vector<Nanoseconds> all_arrived(match_count_, kNever);
  for (const Task& task : tasks_) {
    if (task.match == Task::kNoMatch || !task.waits) continue;
    const Span& span = task.span;
    if (last_arrival[task.match] - span.end < (span.end - span.begin) / kWaitPerError) {
      all_arrived[task.match] = std::min(all_arrived[task.match], span.end - 1);
    }
  }

  events_.reserve(2 * tasks_.size());
  for (const Task& task : tasks_) {
    Nanoseconds begin = task.span.begin;
    if (task.match != Task::kNoMatch && task.arrives) {
      begin = std::clamp(all_arrived[task.match], begin - task.gap.total(), begin);
    }
    events_.push_back({begin, index_of(task), false});
    if (task.waits && task.bundle > 0) events_.push_back({task.span.end, index_of(task), true});
  }
  const auto middle = events_.begin() + std::ssize(events_) / 2;
  auto first_half = start_beside(job_.ranks.size(), [&] {
    std::ranges::stable_sort(events_.begin(), middle, {}, &Event::time);
  });
  std::ranges::stable_sort(middle, events_.end(), {}, &Event::time);
  first_half.get();
  std::ranges::inplace_merge(events_, middle, {}, &Event::time);
}

// In the order of time, tasks are scattered in memory, so they are prefetched.
template <class Visit>
void Schedule::for_each_event(Visit visit) const {
  constexpr std::size_t kFetchedAhead = 16;
  for (std::size_t index = 0; index < events_.size(); ++index) {
    const Task& later = tasks_[events_[std::min(index + kFetchedAhead, events_.size() - 1)].task];
    __builtin_prefetch(&later.span);
    __builtin_prefetch(&later.bundle);
    visit(events_[index]);
  }
}

void Schedule::find_awaited() {
  std::vector<Nanoseconds> last_arrival(match_count_);
  for_each_event([&](const Event& event) {
    if (const Task& task = tasks_[event.task]; !event.is_end) {
      if (task.match == Task::kNoMatch || !task.arrives) return;
      last_arrival[task.match] = std::max(last_arrival[task.match], task.span.begin);
      return;
    }
    const std::span bundle = std::span(tasks_).subspan(event.task, tasks_[event.task].bundle);
    Nanoseconds last = 0;
    for (const Task& task : bundle) {
      if (task.match != Task::kNoMatch) last = std::max(last, last_arrival[task.match]);
    }
    for (Task& task : bundle) task.awaited = std::clamp(last, task.span.begin, task.span.end);
  });
}

std::vector<Nanoseconds> Schedule::replay(std::span<const Saving> savings) const {
  // The latest of some events as they were, and as they would have been.
  struct Latest {
    Nanoseconds was = 0;
    Nanoseconds would_be = 0;

    void include(const Latest& other) {
      *this = {std::max(was, other.was), std::max(would_be, other.would_be)};
    }
    Latest followed_at(Nanoseconds time, Nanoseconds saving) const {
      return {time, would_be + (time - was) - saving};
    }
  };
  std::unordered_map<TaskIndex, Saving> sums;
  std::vector<bool> has_saving(tasks_.size());
  for (const Saving& saving : savings) {
    const Task& task = tasks_[saving.task];
    Saving& sum = sums[saving.task];
    sum.gap = std::min(sum.gap + saving.gap, task.gap.total());
    sum.moving = std::min(sum.moving + saving.moving, task.moving());
    has_saving[saving.task] = true;
  }
  const auto saving_of = [&](TaskIndex task) { return has_saving[task] ? sums[task] : Saving(); };

  std::vector<Latest> ranks(job_.ranks.size());
  std::vector<Latest> matches(match_count_);
  std::vector<Nanoseconds> begins(tasks_.size());
  for_each_event([&](const Event& event) {
    const Task& task = tasks_[event.task];
    Latest& rank = ranks[task.rank];
    if (event.is_end) {
      Latest start{task.span.begin, begins[event.task]};
      Nanoseconds saving = 0;
      for (const Task& each : bundle_at(event.task)) {
        if (each.match != Task::kNoMatch) start.include(matches[each.match]);
        saving = std::max(saving, saving_of(index_of(each)).moving);
      }
      rank.include(start.followed_at(task.span.end, saving));
    } else {
      rank = rank.followed_at(task.span.begin, saving_of(event.task).gap);
      begins[event.task] = rank.would_be;
      if (task.match != Task::kNoMatch && task.arrives) matches[task.match].include(rank);
    }
  });
  std::vector<Nanoseconds> sooner;
  sooner.reserve(ranks.size());
  for (const Latest& rank : ranks) sooner.push_back(rank.was - rank.would_be);
  return sooner;
}

}  // namespace ringside
