// The finished calls as a dependency graph: each rank's tasks in order, tied to the matching tasks
// of other ranks. It can be replayed with some time taken out.
#pragma once

#include <span>
#include <vector>

#include "model/job.h"

namespace ringside {

using TaskIndex = std::uint32_t;

// One rank's part in a call: it arrives at the call, waits for the other ranks, or both.
struct Task {
  static constexpr std::uint32_t kNoMatch = UINT32_MAX;

  const Operation* call = nullptr;
  // By the job's clock, without drift.
  Span span;
  OwnTime gap;
  // When the last rank that it waited for arrived, or its own start if that is later.
  Nanoseconds awaited = 0;
  RankIndex rank = 0;
  // Shared by all tasks of one collective, or by a send and its receive.
  std::uint32_t match = kNoMatch;
  // A nonblocking call is two tasks: the post only arrives, and the wait only waits.
  bool arrives = true;
  bool waits = true;
  // Copied from the operation, which is costly to fetch for each of a million tasks.
  bool on_host = false;
  Function function = Function::kUnknown;
  // The calls of one GPU group, or of one wait on the host, are a bundle and end together. Its
  // first task holds the number of its tasks, and the others 0.
  std::uint32_t bundle = 1;

  Nanoseconds waiting() const { return awaited - span.begin; }
  Nanoseconds moving() const { return span.end - awaited; }
};

// Time to take out of a task in a replay: from the gap before it, and from its moving of data.
struct Saving {
  TaskIndex task = 0;
  Nanoseconds gap = 0;
  Nanoseconds moving = 0;
};

class Schedule {
 public:
  explicit Schedule(const Job& job);

  const Job& job() const { return job_; }
  // Rank after rank, and each one's in the order of time.
  const std::vector<Task>& tasks() const { return tasks_; }
  std::span<const Task> tasks_of(RankIndex rank) const;
  TaskIndex index_of(const Task& task) const {
    return static_cast<TaskIndex>(&task - tasks_.data());
  }
  // From this time on, every rank's operations are listed. 0 if they all are.
  Nanoseconds complete_since() const { return complete_since_; }

  // How much sooner each rank would have finished.
  std::vector<Nanoseconds> replay(std::span<const Saving> savings) const;

 private:
  struct Event {
    Nanoseconds time = 0;
    TaskIndex task = 0;
    // The event ends the bundle that this task begins.
    bool is_end = false;
  };

  std::span<const Task> bundle_at(TaskIndex first) const {
    return {tasks_.data() + first, tasks_[first].bundle};
  }
  void find_tasks();
  void order_events();
  void find_awaited();
  template <class Visit>
  void for_each_event(Visit visit) const;

  const Job& job_;
  std::vector<Task> tasks_;
  // The index of each rank's first task, followed by the number of tasks.
  std::vector<TaskIndex> first_tasks_;
  std::size_t match_count_ = 0;
  std::vector<Event> events_;
  Nanoseconds complete_since_ = 0;
};

}  // namespace ringside
