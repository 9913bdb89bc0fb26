#pragma once

#include <deque>

#include "model/profile/selection.h"
#include "model/profile/timeline.h"
#include "support/interner.h"
#include "support/progress.h"

namespace ringside {

// What is the same for all folders of a replay. Its memory grows with the job's code and threads,
// but not with its events.
struct Timeline {
  Timeline(const Selection& its_selection, TimelineSink& its_sink)
      : selection(its_selection), sink(its_sink) {}

  const CodeFrame& frame(PlaceRow place);
  const CallStack& stack(const CallStack* caller, const CodeFrame& frame);

  const Selection& selection;
  TimelineSink& sink;
  Progress progress;

  std::deque<TimelineProcess> processes;
  std::deque<TimelineThread> threads;
  std::deque<TimelineSeries> series;
  TimelineDevices devices;
  std::deque<CodeFrame> frames;
  std::deque<CallStack> stacks;
  std::uint64_t regions = 0;
  // The time up to which the recording goes.
  Nanoseconds end = 0;
  // As the agents were told to sample.
  Nanoseconds sample_period = 0;
  std::set<SampleClock> sample_clocks;
  // What is missing, as sentences.
  std::vector<std::string> notes;
  // Those that are missing, cut short or damaged. Each has a note.
  std::uint64_t lost_files = 0;

 private:
  TextInterner frame_ids_;
  TextInterner function_ids_;
  PairInterner stack_ids_;
};

// Gives the sink all that is selected, one folder after another.
void replay(Timeline& timeline);

}  // namespace ringside
