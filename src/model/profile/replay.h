#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "base/interner.h"
#include "base/progress.h"
#include "model/profile/recording_cost.h"
#include "model/profile/timeline.h"

namespace ringside {

struct Timeline;

// The part of a job's profile that is asked for.
struct Selection {
  // Null if nothing communicated.
  const Job* job = nullptr;
  // From 1.
  int attempt = 1;
  int attempts = 1;
  // The other agents' data was left out on purpose.
  bool is_of_one_agent = false;
  // The timeline's start, since the epoch.
  Nanoseconds origin = 0;
  Nanoseconds from = 0;
  Nanoseconds to = kNever;
  // Closed intervals. None means all processes, with a rank or not.
  std::vector<std::pair<int, int>> ranks;
  // A profile does not fit in memory, so its source streams it for each timeline.
  std::function<void(Timeline&)> read;

  bool has_rank(std::optional<int> rank) const;
  // The selected ranks that have no data.
  std::vector<int> missing_ranks() const;
};

// The tables that a replay's events point into. They grow with the job's code and threads, but not
// with its events.
struct Timeline {
  Timeline(const Selection& its_selection, TimelineSink& its_sink)
      : selection(its_selection), sink(its_sink) {}

  // Gives the sink all that is selected.
  void replay() { selection.read(*this); }
  // Whether ranks were selected, and no replayed process has one of them.
  bool matches_no_process() const;

  const CodeFrame& frame(CodePlace place);
  const CallStack& stack(const CallStack* caller, const CodeFrame& frame);

  const Selection& selection;
  TimelineSink& sink;
  Progress progress;

  std::deque<TimelineProcess> processes;
  std::deque<TimelineThread> threads;
  std::deque<TimelineSeries> series;
  // By host and bus id.
  std::map<std::pair<std::string, std::string>, TimelineDevice> devices;
  std::deque<CodeFrame> frames;
  std::deque<CallStack> stacks;
  std::uint64_t regions = 0;
  // Of traced functions. It may wrap around while the replay lasts.
  std::uint64_t untimed_calls = 0;
  // The time up to which the recording goes.
  Nanoseconds end = 0;
  // The period that the agents were asked for.
  Nanoseconds sample_period = 0;
  std::set<SampleClock> sample_clocks;
  // What is missing, as sentences.
  std::vector<std::string> notes;
  // Files that are missing, cut short or damaged. Each has a note.
  std::uint64_t lost_files = 0;
  // It takes a look at every file, so it is measured only if this is set before the replay.
  bool wants_cost = false;
  RecordingCost cost;

 private:
  TextInterner frame_ids_;
  TextInterner function_ids_;
  PairInterner stack_ids_;
};

}  // namespace ringside
